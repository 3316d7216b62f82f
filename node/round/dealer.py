"""An author's part in a secure sum: it deals its update, and checks what is opened of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from node.learning.model.schema import Array, Readable
from node.round.board import Board
from node.secure.messages import Dealing, Opening, Step
from node.secure.probes import probes_of, read_levels
from node.secure.sections import Section, Summand
from node.secure.sharing import (
    RING,
    Masked,
    Share,
    Vector,
    agreed_seed,
    public_key,
    signed_sums,
)
from node.secure.transcript import NOTHING, hash_of
from node.system.concurrency import Compute


@dataclass(frozen=True)
class Integers:
    """Rounded towards 0, so that no section grows longer."""

    sections: list[tuple[slice, Readable, float]]
    """Each one's place, values and factor."""
    totals: Array

    def __getitem__(self, piece: slice) -> Array:
        if piece.start >= (end := self.sections[-1][0].stop):
            return self.totals[piece.start - end : piece.stop - end].view(RING)
        span, values, factor = next(one for one in self.sections if piece.start < one[0].stop)
        own = values[piece.start - span.start : piece.stop - span.start]
        return np.asarray(np.multiply(own, factor, dtype=np.float64).astype(np.int64).view(RING))


class Dealer:
    def __init__(self, board: Board, own: Summand, compute: Compute) -> None:
        self.board, self._own, self._compute = board, own, compute
        terms = self.terms = board.terms
        dealt = hash_of(repr((terms, own.declared)), own.totals.values.tobytes()).hex()
        # A reorg could change the terms of an attempt, and no mask may hide two vectors.
        self.secrets = {
            holder: board.key.derive(board.purpose("dealing", holder).hex(), dealt)
            for holder in terms.holders
        }
        self.seeds = {
            holder: agreed_seed(self.secrets[holder], key, board.purpose("mask", board.me, holder))
            for holder, key in terms.holders.items()
        }

    async def run(self) -> None:
        """Never returns, since it passes on any two openings that one holder has signed."""
        board, holders = self.board, self.terms.holders
        masked = await self._compute(self.masked)
        board.say(Step.DEAL, NOTHING, await self._compute(lambda: self.dealing(masked)))
        await board.listen(lambda: len(board.found(Step.OPEN, holders, None)) == len(holders))
        statements = board.found(Step.OPEN, holders, None)
        openings = {one.member: await board.read(one, Opening) for one in statements}
        if (wrong := await self.disputed(masked, openings)) is not None:
            disputes = {holder: self.secrets[holder] for holder in wrong}
            board.say(Step.ACKNOWLEDGE, hash_of(*statements), disputes)
        await board.listen()

    def factor(self, section: Section) -> float:
        """Clips and weights. Were the validators to weight integers, the sum's remainders would
        show who moved a coordinate."""
        terms, me = self.terms, self.board.me
        longest = max(terms.radii[section] * terms.reach(me, section), self._own.norms[section])
        return terms.unit(me, section) / longest

    def masked(self) -> Vector:
        return Masked(self._integers, [*self.seeds.values()])

    @cached_property
    def _integers(self) -> Integers:
        sections = []
        for section, span in self.terms.sections.items():
            values = self._own.sections[section]
            values = values if values.size else np.zeros(span.stop - span.start, np.float32)
            sections.append((span, values, self.factor(section)))
        totals = self._own.totals.words(self.terms.shape, self.terms.shares[self.board.me])
        return Integers(sections, totals)

    def dealing(self, masked: Vector) -> Dealing:
        digest = self.board.write_vector("masked", self.board.me, masked)
        record = self.board.write_joint(self._own.record) if self._own.record else NOTHING
        return Dealing([*map(public_key, self.secrets.values())], digest, record)

    async def disputed(self, masked: Vector, openings: dict[int, Opening]) -> list[int] | None:
        """None if there is nothing to answer. Under unequal probes an honest holder's numbers
        would look wrong, and a dispute would give its share away."""
        common, *others = (opening.without_rows() for opening in openings.values())
        rows = {h: row for h, one in openings.items() if (row := one.rows.get(self.board.me))}
        if any(one != common for one in others) or len(rows) < len(openings):
            return None
        levels = await read_levels(self.board, common.probes, common.is_scored, common.is_screened)

        def wrong_holders() -> list[int]:
            probes = probes_of(self.board, levels, common)
            opened = signed_sums(row.products for row in rows.values())
            if signed_sums(probes.products([self._integers])) == opened:
                return []  # Errors that cancel out change no number, and no sum.
            shares = [Share([self.seeds[h]], [masked] * row.has_masked) for h, row in rows.items()]
            pairs = zip(rows.items(), probes.products(shares), strict=True)
            return [
                h for (h, row), own in pairs if signed_sums([row.products]) != signed_sums([own])
            ]

        return await self._compute(wrong_holders)
