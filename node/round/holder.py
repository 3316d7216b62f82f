"""A validator who holds shares: it follows the sum as all do, and speaks in each step."""

import asyncio
import logging
from collections.abc import Iterable
from functools import cached_property
from typing import override

import msgspec

from node.identity.keys import share_secret
from node.learning.model.codec import Model
from node.round.board import Board
from node.secure.messages import Commitment, Opening, Proposal, Row, Statement, Step
from node.secure.probes import chunks_of
from node.secure.screens import Inspect, main_directions
from node.secure.sharing import Share, Vector, agreed_seed, signed_sums
from node.secure.tally import UNUSABLE, Tally
from node.secure.terms import sum_name
from node.secure.transcript import NOTHING, hash_of
from node.storage.journal import Journal
from node.system.concurrency import Compute
from p2p.errors import BlockMissingError, MalformedError

log = logging.getLogger(__name__)

_UNREPEATABLE = (Step.HOLD, Step.RESCUE, Step.PROBE, Step.CLOSE)
"""What a holder says there depends on which messages came in time, or on a GPU's rounding."""


class Holder(Tally):
    def __init__(
        self, board: Board, base: Model, inspect: Inspect, compute: Compute, journal: Journal
    ) -> None:
        super().__init__(board, base, inspect, compute)
        self.board, self.me, self._journal = board, board.me, journal
        self._masked: dict[int, Vector] = {}
        self._part_key = self._salt = NOTHING

    @override
    async def speak(self, step: Step) -> None:
        speakers = list(self.terms.holders)[: 1 if step is Step.PROBE else None]
        if self.me in speakers:
            body = self._kept_body(step) if step in _UNREPEATABLE else self._body(step)
            self.board.say(step, self.after, await body)

    async def _kept_body(self, step: Step) -> object:
        """A restarted node must say what it has said before, or it would sign two statements."""
        place = (step.name.lower(), self.board.purpose(self.after).hex())
        if (saved := self._journal.load(*place)) is None:
            self._journal.save(*place, saved := msgspec.msgpack.encode(await self._body(step)))
        elif step in (Step.HOLD, Step.RESCUE):
            await asyncio.gather(
                *map(self._hold, msgspec.msgpack.decode(saved, type=list[Statement]))
            )
        return msgspec.Raw(saved)

    async def _body(self, step: Step) -> object:
        terms = self.terms
        match step:
            case Step.HOLD:
                return await self._fetch(
                    a for a in terms.shares if terms.first_holder(a) == self.me
                )
            case Step.RESCUE:
                unlisted = (a for a in terms.shares if a not in self.dealt and a not in self.marks)
                return await self._fetch(a for a in unlisted if terms.first_holder(a) != self.me)
            case Step.COMMIT:
                return await self.compute(self._commitment) if self._may_sum() else None
            case Step.REVEAL:
                self._journal.save("summed", self._sum_name, msgspec.json.encode([*self.dealt]))
                return self._part_key
            case Step.PROBE:
                return await self.compute(self.proposal)
            case Step.APPROVE:
                return self._salt
            case Step.OPEN:
                return await self.compute(self.own_opening)
        answers = await self.board.wait(Step.ACKNOWLEDGE, self.dealt, self.openings_hash)
        return [one for one in answers if self.disputes_in(one) is not None]

    @cached_property
    def shares(self) -> dict[int, Share]:
        """Once the authors are settled."""
        secret = share_secret(self.board.key, self.board.ledger.address)
        place, shares = [*self.terms.holders].index(self.me), {}
        for author, (dealing, holder) in self.dealt.items():
            purpose = self.board.purpose("mask", author, self.me)
            seed = agreed_seed(secret, dealing.keys[place], purpose)
            shares[author] = Share([seed], [self._masked[author]] if holder == self.me else [])
        return shares

    def part(self) -> Vector:
        return Share((), [*self.shares.values()])

    def proposal(self) -> Proposal:
        _, remainders, layer, patterns = self.inspection
        screening = [] if remainders is None else [*main_directions(remainders)]
        digest = self.board.write("probes", self.me, chunks_of([*self.directions, *screening]))
        found = patterns[0].tolist() if patterns else []
        return Proposal(digest, self.slope, bool(screening), layer, found)

    def own_opening(self) -> Opening:
        products = self.probes.products([*self.shares.values()])
        rows = {
            author: Row(dealt.holder == self.me, signed_sums([row]))
            for (author, dealt), row in zip(self.dealt.items(), products, strict=True)
        }
        return msgspec.structs.replace(self.opening, rows=rows)

    @property
    def _sum_name(self) -> str:
        return sum_name(self.board.round)

    def _may_sum(self) -> bool:
        """Once it has revealed its part, any holder may know the sum. Another sum may then lack
        only authors whom their own numbers have convicted."""
        if (summed := self._journal.load("summed", self._sum_name)) is None:
            return True
        return {*msgspec.json.decode(summed)} - self.terms.refused.keys() == self.dealt.keys()

    def _commitment(self) -> Commitment:
        self._part_key, self._salt = (
            self.board.key.derive(self.board.purpose(name, self.after).hex())
            for name in ("part", "salt")
        )
        digest = self.board.write_vector("part", self.me, self.part(), self._part_key)
        return Commitment(digest, hash_of(self._salt))

    async def _fetch(self, authors: Iterable[int]) -> list[Statement]:
        """Those authors' dealings whose masked vectors this holder can get."""
        statements = await self.board.wait(Step.DEAL, [*authors], NOTHING)
        held = await asyncio.gather(*map(self._hold, statements))
        return [one for one, is_held in zip(statements, held, strict=True) if is_held]

    async def _hold(self, statement: Statement) -> bool:
        author = statement.member
        if (dealing := self.dealing_in(statement) or UNUSABLE) is UNUSABLE:
            return True
        try:
            self._masked[author] = await self.masked(author, dealing)
        except (MalformedError, BlockMissingError) as error:
            name, number = self.board.ledger.members[author].name, self.board.round.number
            log.warning("round %d: cannot hold the update of %r: %s", number, name, error)
        return author in self._masked
