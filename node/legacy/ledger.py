"""The events of contracts 1 to 3, where they mean something else than today's."""

from collections.abc import Iterable, Sequence
from typing import override

from incentives.quorum import EVERYONE
from incentives.scores import Median
from node.chain.declaration import Declaration
from node.chain.ledger import Ledger
from node.chain.messages import from_words
from node.chain.records import (
    Event,
    Member,
    Moment,
    Payout,
    Phase,
    Round,
    Selection,
    Status,
    Updates,
)
from node.legacy.settlement import Standing
from p2p.cid import DAG_CBOR, Cid


class LegacyLedger(Ledger):
    def __init__(self, chain_id: int, address: str, created: Event) -> None:
        super().__init__(chain_id, address, created)
        self.rules |= {"trainers": 0, "usesSelector": False, "paysByWeight": False, "roundFees": 0}
        self.rules |= {"secureAggregation": False, "quorum": EVERYONE}
        self.rules |= {"isOpen": False, "modelPrice": 0}
        self.standings: dict[int, dict[int, Standing]] = {}
        """By round, the authors' before their payouts."""
        self._lottery: Sequence[int] = ()

    @override
    def game_weights(self, round_: Round, authors: Iterable[int]) -> list[int]:
        return self.weights(authors)

    @override
    def apply(self, event: Event) -> None:
        if self.phase in (Phase.SETUP, Phase.SUBMIT) and event.name in ("Drawn", "PhaseOpened"):
            self._lottery = [one.id for one in self.members if one.status is Status.ACTIVE]
        super().apply(event)

    @override
    def _apply_to_member(self, event: Event, member: Member) -> None:
        fields = event.fields
        if event.name == "Declared":
            declared = Declaration.decode(fields["loss"] + fields["duration"])
            return member.declarations.append((self.events, declared))
        if event.name == "Slashed":
            self.budget += fields["amount"]
        if event.name == "Revealed":
            self._seed ^= int.from_bytes(fields["salt"])
            if not self.attempts:
                return None
        return super()._apply_to_member(event, member)

    @override
    def _apply_to_federation(self, event: Event) -> None:
        fields = event.fields
        match event.name:
            case "Configured":
                self.rules |= {"paysByWeight": fields["byWeight"], "trainers": fields["trainers"]}
            case "Steered":
                self.rules["usesSelector"] = True
            case "Named":
                trainers = frozenset(from_words(fields["trainers"]))
                self.round.selection = Selection(trainers, fields["unpaid"])
            case "Judged":
                round_ = self.round
                round_.moment = Moment(self.events, self._lottery, self._seed)
                for member, valid, accepted, *scores in (v.values() for v in fields["verdicts"]):
                    round_.findings[member] = Median(scores[0], scores[1], 0) if valid else None
                    if accepted:
                        round_.weights[member] = self.members[member].weight
            case _:
                super()._apply_to_federation(event)

    @override
    def _draw(self, event: Event) -> None:
        fields, last = event.fields, self.round if self.attempts else None
        selection = self.settled[-1].selection if self.settled else None
        round_ = Round(
            fields["round"],
            fields["attempt"],
            self.model,
            Updates(fields["attempt"], named=last.selection if last else None),
            event,
            fields["committee"],
            is_final=False,
            by_weight=fields["byWeight"],
            reward=0 if selection and selection.unpaid else self.rules["roundReward"],
            eligible=self._lottery,
            seed=self._seed,
        )
        if last and last.appellant is not None:
            last.closed, last.superseded = event, True
            round_.appeal_of, round_.updates = last, last.updates
        self.attempts.append(round_)

    @override
    def _settle(self, event: Event) -> None:
        authors = (self.members[author] for author in self.round.authors)
        self.standings[self.round.number] = {
            one.id: Standing(one.weight, one.reputation, one.debt, one.rewards) for one in authors
        }
        attested = (Cid(DAG_CBOR, event.fields["model"]), event.fields["digest"])
        self._pay(event, attested, [Payout(**payout) for payout in event.fields["payouts"]])
