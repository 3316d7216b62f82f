"""Everything that a federation's events say, as plain state. No I/O."""

from collections.abc import Iterable, Sequence

from incentives.draw import appeal_committee_size
from incentives.settlement import VERSION, Payout, Standing, Verdict
from node.chain.declaration import Declaration
from node.chain.records import (
    Ending,
    Entry,
    Event,
    Member,
    ModelRecord,
    Moment,
    Phase,
    Round,
    Selection,
    Status,
)
from node.errors import ChainError
from p2p.cid import DAG_CBOR, RAW, Cid


class Ledger:
    def __init__(self, chain_id: int, address: str, created: Event) -> None:
        fields = created.fields
        self.version: int = fields["version"]
        if not 1 <= self.version <= VERSION:
            raise ChainError(f"the contract is of version {fields['version']}; upgrade fedledger")
        self.chain_id, self.address, self.created = chain_id, address, created
        self.owner: str = fields["owner"]
        self.token: str = fields["token"]
        self.rules: dict[str, int] = fields["rules"]
        self.charter = Cid(RAW, fields["charter"])
        self.model = ModelRecord(Cid(DAG_CBOR, fields["model"]), fields["digest"], 0)
        self.models = [self.model]
        self.reverts: list[ModelRecord] = []
        self.members: list[Member] = []
        self.by_address: dict[str, Member] = {}
        self.attempts: list[Round] = []
        self.settled: list[Round] = []
        self.pays_by_weight = False
        self.trainers = 0
        """How many are drawn to train in a round; 0 for all."""
        self.uses_selector = False
        self.phase = Phase.SETUP
        self.ending: Ending | None = None
        self.deadline = 0
        self.due: set[int] = set()
        self.revert_voters: set[int] = set()
        self.budget = self.funded = 0
        self.block = created.block
        self.log = [Entry(created.name, None, None, created.block, created.transaction)]
        self.calls: dict[int, list[Entry]] = {}
        """By round, the first event of each transaction."""
        self.roster_changes = self.appeals = 0
        self._entropy = 0
        self._eligible: Sequence[int] = ()

    @property
    def round(self) -> Round:
        return self.attempts[-1]

    @property
    def events(self) -> int:
        return len(self.log)

    @property
    def attempt(self) -> int:
        return len(self.attempts)

    @property
    def complete(self) -> bool:
        """Whether the phase may be closed before its deadline."""
        if self.phase is Phase.SUBMIT and not (self.round.manifests and self.round.committee[1:]):
            return False
        return not self.due and self.phase not in (Phase.SETUP, Phase.ENDED)

    @property
    def may_appeal(self) -> bool:
        validators = appeal_committee_size(len(self._eligible), len(self.round.manifests))
        return self.version > 1 and validators > len(self.round.committee)

    def addresses(self, members: Iterable[int]) -> list[str]:
        return [self.members[member].address for member in members]

    def weights(self, members: Iterable[int]) -> list[int]:
        return [self.members[member].weight for member in members]

    def apply(self, event: Event) -> None:
        self._note(event)
        if self.phase in (Phase.SETUP, Phase.SUBMIT) and event.name in ("Drawn", "PhaseOpened"):
            self._eligible = [
                member.id for member in self.members if member.status is Status.ACTIVE
            ]
        if event.name == "Admitted":
            fields = event.fields
            member = Member(fields["member"], fields["account"], fields["name"], fields["weight"])
            self.members.append(member)
            self.by_address[member.address] = member
            self.roster_changes += 1
        elif "member" in event.fields:
            self._apply_to_member(event, self.members[event.fields["member"]])
        else:
            self._apply_to_federation(event)

    def _note(self, event: Event) -> None:
        running = self.attempts and self.phase is not Phase.ENDED
        number = event.fields.get("round", self.round.number if running else None)
        entry = Entry(
            event.name, event.fields.get("member"), number, event.block, event.transaction
        )
        if number and entry.transaction != self.log[-1].transaction:
            self.calls.setdefault(number, []).append(entry)
        self.log.append(entry)

    def _apply_to_member(self, event: Event, member: Member) -> None:
        fields, before = event.fields, (member.status, member.url)
        match event.name:
            case "Joined":
                member.status, member.url = Status.ACTIVE, fields["url"]
                member.stake = self.rules["stake"]
            case "ReportedBack":
                member.status, member.url = Status.ACTIVE, fields["url"]
            case "WentDormant":
                member.status = Status.DORMANT
            case "Left":
                member.status, member.stake = Status.LEFT, 0
            case "Slashed":
                member.stake -= fields["amount"]
                member.slashed += fields["amount"]
                self.budget += fields["amount"]
            case "Claimed":
                member.claimed += fields["amount"]
            case "RevertVoted":
                self.revert_voters.add(member.id)
            case "Declared":
                declared = Declaration.decode(fields["loss"], fields["duration"])
                member.declarations.append((self.events, declared))
            case "Submitted":
                if member.declarations and (loss := member.declarations[-1][1].loss):
                    self.round.losses[member.id] = loss
                self.round.manifests[member.id] = Cid(DAG_CBOR, fields["manifest"])
                self.round.reputations[member.id] = member.reputation
                member.submitted += 1
            case "Committed":
                self.round.commitments[member.id] = fields["commitment"]
            case "Revealed":
                self._entropy ^= int.from_bytes(fields["salt"])
                if self.attempts:
                    self.round.sheets[member.id] = fields["scores"]
                    self.round.salts[member.id] = fields["salt"]
            case "Attested":
                attested = (Cid(DAG_CBOR, fields["model"]), fields["digest"])
                self.round.attestations[member.id] = attested
            case "Appealed":
                self.round.appellant, self.round.closed = member.id, event
                self.appeals += 1
        if event.name in ("Submitted", "Committed", "Revealed", "Attested", "Left"):
            self.due.discard(member.id)
        self.roster_changes += before != (member.status, member.url)

    def _apply_to_federation(self, event: Event) -> None:
        fields = event.fields
        match event.name:
            case "Funded":
                self.budget += fields["amount"]
                self.funded += fields["amount"]
            case "Refunded":
                self.budget -= fields["amount"]
            case "Drawn":
                self._draw(event)
            case "Steered":
                self.uses_selector = True
            case "Named":
                self.round.selection = Selection(
                    frozenset(_listed(fields["trainers"])), fields["unpaid"]
                )
            case "Configured":
                self.pays_by_weight, self.trainers = fields["byWeight"], fields["trainers"]
            case "PhaseOpened":
                self.phase, self.deadline = Phase(fields["phase"]), fields["deadline"]
                self.due = {*_listed(fields["due"])}
                if self.phase is Phase.SUBMIT:
                    self._call_up(sorted(self.due))
            case "Judged":
                self.round.verdicts = [Verdict(**verdict) for verdict in fields["verdicts"]]
                self.round.judged = Moment(self.events, self._eligible, self._entropy)
            case "Settled":
                self._settle(event)
            case "Voided":
                self.round.closed = event
            case "Reverted":
                target = (Cid(DAG_CBOR, fields["model"]), fields["digest"])
                known = (record for record in self.models if (record.cid, record.digest) == target)
                self.model = next(known, ModelRecord(*target, self.round.number))
                self.reverts.append(self.model)
                self.revert_voters = set()
            case "Ended":
                self.phase, self.ending, self.due = Phase.ENDED, Ending(fields["reason"]), set()
                if self.attempts and self.round.closed is None:
                    self.round.closed = event

    def _draw(self, event: Event) -> None:
        fields, selection = event.fields, self.settled[-1].selection if self.settled else None
        drawn = (fields["committee"], fields["byWeight"], self._eligible, self._entropy)
        reward = 0 if selection and selection.unpaid else self.rules["roundReward"]
        round_ = Round(fields["round"], fields["attempt"], self.model, *drawn, event, reward)
        if self.attempts and (last := self.round).appellant is not None:
            round_.appeal_of, round_.manifests, round_.losses = last, last.manifests, last.losses
        elif self.attempts:
            round_.named = last.selection
        self.attempts.append(round_)

    def _call_up(self, trainers: list[int]) -> None:
        self.round.trainers = trainers
        for member in trainers:
            self.members[member].turns.append((self.events, self.round))

    def _settle(self, event: Event) -> None:
        round_ = self.round
        attested = (Cid(DAG_CBOR, event.fields["model"]), event.fields["digest"])
        attesters = tuple(sorted(by for by, own in round_.attestations.items() if own == attested))
        self.model = round_.model = ModelRecord(*attested, round_.number, round_.base, attesters)
        self.models.append(self.model)
        self.settled.append(round_)
        self.revert_voters = set()
        round_.closed = event._replace(fields={})
        round_.payouts = [Payout(**payout) for payout in event.fields["payouts"]]
        for payout in round_.payouts:
            member = self.members[payout.member]
            before = (member.weight, member.reputation, member.debt, member.rewards)
            round_.standings[member.id] = Standing(*before)
            member.reputation, member.debt = payout.reputation, payout.debt
            member.rewards += payout.reward
            member.history.append((round_.number, payout))
            self.budget -= payout.reward


def _listed(words: Sequence[int]) -> list[int]:
    bits = sum(word << 256 * index for index, word in enumerate(words))
    return [member for member in range(bits.bit_length()) if bits >> member & 1]
