"""Everything that a federation's events say, as plain state. No I/O."""

import struct
from collections.abc import Collection, Iterable
from functools import cached_property
from operator import attrgetter
from typing import Any

from incentives.quorum import EVERYONE, is_quorum
from incentives.scores import decode_findings
from incentives.settlement import MIN_TO_OUTVOTE
from node.chain.declaration import Declaration
from node.chain.messages import Domain, Outcome, from_words, hash_words
from node.chain.proposals import Amendment, Change, Predecessor, Proposal
from node.chain.records import (
    Amendable,
    Ending,
    Entry,
    Event,
    Member,
    ModelRecord,
    Moment,
    Payout,
    Penalty,
    Phase,
    Round,
    Selection,
    Status,
    Updates,
)
from node.chain.sales import Sale
from p2p.cid import DAG_CBOR, RAW, Cid

type Stage = tuple[int, int, Phase]
"""Differs from each phase to the next."""

SEED_PHASES = (Phase.SEED, Phase.SEED_REVEAL)
_PAYOUT = struct.Struct(">12xHHhH12s")
_ACTIONS = {"SeedCommitted", "SeedRevealed", "Submitted", "Committed", "Revealed", "Attested"}
_PENALTIES = {"Slashed", "Barred", "WentDormant"}


class Ledger:
    def __init__(self, chain_id: int, address: str, created: Event) -> None:
        fields = created.fields
        self.version: int = fields["version"]
        self.chain_id, self.address, self.created = chain_id, address, created
        self.owner: str = fields["owner"]
        self.token: str = fields["token"]
        self.rules: dict[str, int] = dict(fields["rules"])
        self.charter = Cid(RAW, fields["charter"])
        self.model = ModelRecord(Cid(DAG_CBOR, fields["model"]), fields["digest"], 0)
        self.models = [self.model]
        self.reverts: list[ModelRecord] = []
        self.members: list[Member] = []
        self.by_address: dict[str, Member] = {}
        self.attempts: list[Round] = []
        self.settled: list[Round] = []
        self.phase = Phase.SETUP
        self.ending: Ending | None = None
        self.deadline = 0
        self.asked: set[int] = set()
        self.due: set[int] = set()
        """Those whom the phase has asked to act, and who have not yet."""
        self.revert_voters: set[int] = set()
        self.budget = self.funded = self.refunded = 0
        self.penalties: list[Penalty] = []
        self.block = created.block
        self.log = [Entry(created.name, None, None, created.block, created.transaction)]
        self.calls: dict[int, list[Entry]] = {}
        """By round, the first event of each transaction."""
        self.roster_changes = self.seedings = self.voids = 0
        self.proposals: list[Proposal] = []
        self.sales: list[Sale] = []
        self.predecessor: Predecessor | None = None
        self._seed = self._roster = 0

    @cached_property
    def amendable(self) -> Amendable:
        """Rounds share it until something changes."""
        enacted = sorted((p for p in self.proposals if p.is_applied), key=attrgetter("enacted_at"))
        return Amendable(
            self.rules["rounds"],
            tuple(member.address for member in self.members),
            tuple(member.weight for member in self.members),
            tuple(one.rotation for one in enacted if one.rotation),
            tuple(one.data for one in enacted if one.amendment.change is Change.SETTINGS),
        )

    @cached_property
    def domain(self) -> Domain:
        return Domain(self.chain_id, self.address)

    @property
    def overlay_name(self) -> str:
        return f"{self.chain_id} {self.address}"

    @property
    def round(self) -> Round:
        return self.attempts[-1]

    @property
    def is_secure(self) -> bool:
        return bool(self.rules["secureAggregation"])

    @property
    def events(self) -> int:
        return len(self.log)

    @property
    def attempt(self) -> int:
        return len(self.attempts)

    @property
    def stage(self) -> Stage:
        return self.attempt, self.seedings, self.phase

    @property
    def complete(self) -> bool:
        """Whether the phase may be closed before its deadline."""
        if self.phase is Phase.SUBMIT and (len(self.round.committee) < 2 or self.round.voids > 1):
            return False
        return self.has_quorum() or (
            bool(self.asked) and not self.due and self.phase is not Phase.ENDED
        )

    def has_quorum(self, more: Collection[int] = ()) -> bool:
        """Whether the registered updates, and those of `more` members, close the phase early."""
        return self.is_quorum((self.asked - self.due).union(more))

    def is_quorum(self, authors: Collection[int]) -> bool:
        if self.rules["quorum"] == EVERYONE or self.phase is not Phase.SUBMIT:
            return False
        if self.round.voids or len(self.round.committee) < 2:
            return False
        by_weight = self.rules["paysByWeight"]
        trusted = [one for one in self.asked if by_weight or self.members[one].reputation]
        return is_quorum(authors, trusted, self.rules["quorum"])

    def addresses(self, members: Iterable[int]) -> list[str]:
        return [self.members[member].address for member in members]

    def weights(self, members: Iterable[int], round_: Round | None = None) -> list[int]:
        """In that round, or now."""
        then = round_.amendable.weights if round_ else ()
        return [then[one] if then else self.members[one].weight for one in members]

    def named(self, member: int) -> str:
        return f"{self.members[member].name} ({self.members[member].address})"

    def address_in(self, round_: Round, member: int) -> str:
        """Which its key had in that round."""
        then = round_.amendable.addresses
        return then[member] if then else self.members[member].address

    def game_weights(self, round_: Round, authors: Iterable[int]) -> list[int]:
        return round_.game_weights(authors)

    def apply(self, event: Event) -> None:
        self._note(event)
        if event.name == "Admitted":
            fields = event.fields
            member = Member(fields["member"], fields["account"], fields["name"], fields["weight"])
            member.statuses.append((self.events, member.status))
            self.members.append(member)
            self.by_address[member.address] = member
            self._note_amended()
        elif "member" in event.fields:
            member = self.members[event.fields["member"]]
            before = (member.status, member.url)
            self._apply_to_member(event, member)
            self.roster_changes += before != (member.status, member.url)
            if member.status is not before[0]:
                member.statuses.append((self.events, member.status))
            if event.name in _PENALTIES:
                self._note_penalty(event, member)
            if event.name in _ACTIONS:
                self.due.discard(member.id)
        else:
            self._apply_to_federation(event)

    def _note_amended(self) -> None:
        vars(self).pop("amendable", None)
        self.roster_changes += 1

    def _note(self, event: Event) -> None:
        running = self.attempts and self.phase not in (*SEED_PHASES, Phase.ENDED)
        number = event.fields.get("round", self.round.number if running else None)
        entry = Entry(
            event.name, event.fields.get("member"), number, event.block, event.transaction
        )
        if number and entry.transaction != self.log[-1].transaction:
            self.calls.setdefault(number, []).append(entry)
        self.log.append(entry)

    def _note_penalty(self, event: Event, member: Member) -> None:
        number = self.log[-1].round or len(self.settled) + 1
        penalty = Penalty(member.id, "dormant", self.phase, number, self.events, event.transaction)
        if event.name == "Slashed":
            penalty = penalty._replace(kind="slashed", amount=event.fields["amount"])
        elif event.name == "Barred":
            blame = None if self.phase in SEED_PHASES else self.round.blamed.get(member.id)
            penalty = penalty._replace(kind="barred", until=member.barred_until, blame=blame)
        elif member.suspended_until:
            penalty = penalty._replace(kind="suspended", until=member.suspended_until)
        elif member.stake < self.rules["penalty"]:
            penalty = penalty._replace(kind="out of stake")
        self.penalties.append(penalty)
        member.penalties.append(penalty)

    def _apply_to_member(self, event: Event, member: Member) -> None:
        fields = event.fields
        match event.name:
            case "Joined":
                member.status, member.url = Status.ACTIVE, fields["url"]
                member.stake = self.rules["stake"]
            case "ReportedBack":
                member.status, member.url = Status.ACTIVE, fields["url"]
            case "WentDormant":
                member.status = Status.DORMANT
                member.suspended_until = fields.get("suspendedUntil", 0)
            case "Barred":
                member.barred_until = fields["until"]
                if Phase.SCORE <= self.phase <= Phase.ATTEST:
                    self.round.lapsed.append(member.id)
            case "Left":
                member.status = max(member.status, Status.LEFT)
                member.stake -= fields["stake"]
                self.asked -= self.due & {member.id}
                self.due.discard(member.id)
            case "Slashed":
                member.stake -= fields["amount"]
                member.slashed += fields["amount"]
            case "Compensated":
                self._add_fee(member, len(self.settled) + 1, fields["amount"])
            case "Claimed":
                member.claimed += fields["amount"]
            case "Delivered":
                self.sales[fields["sale"]].deliveries.append(b"".join(fields["sealedKey"]))
                for seller, share in zip(self.members, fields["shares"], strict=False):
                    seller.rewards += share
                    seller.proceeds += share
            case "RevertVoted":
                self.revert_voters.add(member.id)
            case "Voted":
                self.proposals[fields["proposal"]].votes[member.id] = fields["inFavour"]
            case "KeyPublished":
                member.share_key = member.share_key or fields["key"]
            case "Declared":
                member.declarations.append((self.events, Declaration.decode(fields["declaration"])))
            case "SeedRevealed":
                self._seed ^= int.from_bytes(hash_words(member.id, fields["salt"]))
            case "Submitted":
                self._register(member, fields["manifest"], fields.get("declaration", b""))
            case "Committed":
                self.round.commitments[member.id] = fields["commitment"]
            case "Revealed":
                self.round.sheets[member.id] = fields["scores"]
                self.round.salts[member.id] = fields["salt"]
            case "Exposed":
                self.round.exposed.add(member.id)
            case "Attested":
                attested = (Cid(DAG_CBOR, fields["model"]), fields["digest"])
                self.round.attestations[member.id] = attested
                self.round.outcome_hashes[member.id] = fields.get("outcome", b"")
            case "Blamed":
                self.round.blamed[member.id] = int.from_bytes(fields["cause"])
            case "Appealed":
                self.round.appellant = member.id

    def _apply_to_federation(self, event: Event) -> None:
        fields = event.fields
        match event.name:
            case "Funded":
                self.budget += fields["amount"]
                self.funded += fields["amount"]
            case "Refunded":
                self.budget -= fields["amount"]
                self.refunded += fields["amount"]
            case "Bought":
                terms = (fields["buyer"], self.model, fields["key"], fields["expires"])
                self.sales.append(Sale(fields["sale"], *terms))
                self.roster_changes += 1
            case "Cancelled":
                self.sales[fields["sale"]].is_cancelled = True
            case "Drawn":
                self._draw(event)
            case "PhaseOpened":
                self._open(Phase(fields["phase"]), fields["deadline"], from_words(fields["due"]))
            case "Agreed":
                self._agree(fields["sheets"])
            case "Settled":
                self._settle(event)
            case "Voided":
                self.round.closed = event
                self.voids += 1
            case "Reverted":
                target = (Cid(DAG_CBOR, fields["model"]), fields["digest"])
                known = (record for record in self.models if (record.cid, record.digest) == target)
                self.model = next(known, ModelRecord(*target, self.round.number))
                self.reverts.append(self.model)
                self.revert_voters = set()
            case "Resumed":
                self.ending = None
                self.roster_changes += 1
            case "Succeeded":
                self.predecessor = Predecessor(*fields["predecessor"].values())
            case "Proposed":
                self._propose(fields)
            case "Passed":
                self.proposals[fields["proposal"]].has_passed = True
            case "Enacted":
                self._enact(self.proposals[fields["proposal"]], fields["applied"])
            case "Ended":
                self.roster_changes += 1
                self.phase, self.ending, self.due = Phase.ENDED, Ending(fields["reason"]), set()
                if self.attempts and self.round.closed is None:
                    self.round.closed = event

    def _propose(self, fields: dict[str, Any]) -> None:
        change, *rest = fields["amendment"].values()
        amendment = Amendment(Change(change), *rest)
        subject = getattr(self.by_address.get(amendment.account), "id", None)
        # An open federation's key is public, and a new one would shut newcomers out.
        is_kept = amendment.change is Change.SETTINGS or not self.rules["isOpen"]
        given = (
            fields["proposer"],
            amendment,
            subject,
            fields["expires"],
            fields["data"] * is_kept,
        )
        self.proposals.append(Proposal(len(self.proposals), *given))

    def _enact(self, proposal: Proposal, is_applied: bool) -> None:
        """An admission and the end have events of their own."""
        proposal.is_applied, proposal.after_round = is_applied, len(self.settled)
        proposal.enacted_at = self.events
        change, account, successor, amount, _ = proposal.amendment
        match change if is_applied else None:
            case Change.REMOVE:
                member = self.by_address[account]
                member.status = Status.REMOVED
                member.statuses.append((self.events, member.status))
            case Change.REPLACE_KEY:
                member = self.by_address[successor] = self.by_address.pop(account)
                member.address, member.share_key = successor, b""
            case Change.WEIGHT:
                self.by_address[account].weight = amount
            case Change.ROUNDS:
                self.rules["rounds"] += amount
        self._note_amended()

    def _eligible(self) -> list[int]:
        return [one.id for one in self.members[: self._roster] if one.status is Status.ACTIVE]

    def _draw(self, event: Event) -> None:
        fields, rules = event.fields, self.rules
        last = self.round if self.attempts else None
        selection = self.settled[-1].selection if self.settled else None
        round_ = Round(
            fields["round"],
            fields["attempt"],
            self.model,
            Updates(fields["attempt"], self.model.cid.digest, last.selection if last else None),
            event,
            fields["committee"],
            fields["isFinal"],
            by_weight=bool(rules["paysByWeight"]) or len(fields["committee"]) < MIN_TO_OUTVOTE,
            reward=0
            if selection and selection.unpaid
            else rules["roundReward"] - rules["roundFees"],
            eligible=self._eligible(),
            seed=self._seed,
            barred={m.id: m.barred_until for m in self.members if m.barred_until > fields["round"]},
            is_secure=self.is_secure,
            share_keys={one: self.members[one].share_key for one in fields["committee"]},
            amendable=self.amendable,
            roster=self._roster,
            all_settled=self.settled,
            voids=last.voids + last.void if last and last.model is None else 0,
        )
        if last and last.closed is None:
            last.closed, last.superseded, round_.updates = event, True, last.updates
            round_.appeal_of = last.appeal_of if last.appellant is None else last
        self.attempts.append(round_)

    def _open(self, phase: Phase, deadline: int, due: list[int]) -> None:
        self.phase, self.deadline, self.asked, self.due = phase, deadline, {*due}, {*due}
        match phase:
            case Phase.SEED:
                self.seedings += 1
            case Phase.SEED_REVEAL:
                self._roster = len(self.members)
            case Phase.SUBMIT:
                self.round.updates.trainers, self.round.updates.asked_at = due, self.events
                for member in due:
                    self.members[member].turns.append((self.events, self.round))
            case Phase.SCORE:
                entropy = int.from_bytes(hash_words(self._seed, self.round.number))
                self.round.moment = Moment(self.events, self._eligible(), entropy)
            case Phase.ATTEST if not self.round.findings:
                self.round.judge()

    def _register(self, member: Member, manifest: bytes, declaration: bytes) -> None:
        updates = self.round.updates
        if any(declaration):
            member.declarations.append((self.events, Declaration.decode(declaration)))
        if member.declarations and (loss := member.declarations[-1][1].loss):
            updates.losses[member.id] = loss
        updates.manifests[member.id] = Cid(DAG_CBOR, manifest)
        updates.standings[member.id] = member.standing
        updates.hash = hash_words(updates.hash, member.id, manifest, declaration)
        updates.staleness[member.id] = member.staleness
        member.submitted += 1
        if self.has_quorum([member.id]):
            updates.stragglers = frozenset(self.due - {member.id})

    def _agree(self, sheets: bytes) -> None:
        round_, size = self.round, len(sheets) // len(self.round.committee)
        for place, member in enumerate(round_.committee):
            round_.sheets[member] = sheets[place * size : (place + 1) * size]
        round_.judge()

    def _settle(self, event: Event) -> None:
        round_, fields = self.round, event.fields
        outcome = round_.outcome = Outcome(*fields["outcome"].values())
        attested = (Cid(DAG_CBOR, outcome.model), outcome.digest)
        round_.attestations = round_.attestations or dict.fromkeys(round_.committee, attested)
        round_.judge(decode_findings(outcome.medians))
        if self.rules["usesSelector"]:
            trainers = frozenset(from_words(outcome.next_trainers))
            round_.selection = Selection(trainers, outcome.next_unpaid)
        round_.fees = dict(zip(round_.committee, fields["fees"], strict=True))
        round_.sender = getattr(self.by_address.get(fields["sender"]), "id", None)
        for member, fee in round_.fees.items():
            self._add_fee(self.members[member], round_.number, fee)
            self.budget -= fee
        self._pay(event, attested, list(map(_payout, fields["payouts"])))

    def _pay(self, event: Event, attested: tuple[Cid, bytes], payouts: list[Payout]) -> None:
        round_ = self.round
        attesters = tuple(sorted(by for by, own in round_.attestations.items() if own == attested))
        cid, digest = attested
        then = round_.amendable
        self.model = round_.model = ModelRecord(
            cid, digest, round_.number, round_.base, attesters, then.rotations, then.rounds
        )
        self.models.append(self.model)
        self.settled.append(round_)
        self.revert_voters = set()
        round_.closed = event._replace(fields={})
        round_.payouts = payouts
        for member in (self.members[one] for one in round_.updates.trainers):
            member.staleness = (member.staleness + 1) * (member.id in round_.updates.stragglers)
        for payout in round_.payouts:
            member = self.members[payout.member]
            member.reputation, member.debt = payout.reputation, payout.debt
            member.contribution, member.evidence = payout.contribution, payout.evidence
            member.rewards += payout.reward
            member.history.append((round_.number, payout))
            self.budget -= payout.reward

    def _add_fee(self, member: Member, number: int, amount: int) -> None:
        if amount:
            member.rewards += amount
            member.fees.append((number, amount))


def _payout(word: int) -> Payout:
    member, reputation, contribution, evidence, reward = _PAYOUT.unpack(word.to_bytes(32))
    return Payout(member, reputation, int.from_bytes(reward), contribution, evidence)
