"""Follows a secure sum from the dealings to the scores, and checks every step.

Every validator does this as the statements come, and an auditor does it again afterwards.
"""

import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from incentives.scores import Mark, Refusal
from node.learning.model.codec import Model, Update
from node.learning.model.schema import Readable
from node.secure import probes
from node.secure.messages import (
    Bytes32,
    Cause,
    Commitment,
    Dealing,
    JointRecord,
    Opening,
    Proposal,
    Statement,
    Step,
    SumFailedError,
)
from node.secure.scoring import marks_of, numbers_of, too_long
from node.secure.screens import Inspect, Inspection, without_patterns
from node.secure.sections import Section, norm_of, quantised, with_buffers
from node.secure.sharing import (
    RING,
    Share,
    Vector,
    agreed_seed,
    floats_of,
    is_usable,
    pieces_in,
    public_key,
    signed_sums,
)
from node.secure.terms import RADIUS_UNITS
from node.secure.totals import Totals
from node.secure.transcript import NOTHING, Transcript, hash_of, short_body
from node.system.concurrency import Compute
from p2p.errors import BlockMissingError, MalformedError

CLIPPED_UP_TO = 2.0
"""A sum that is longer than this many times its authors' radius fails."""
UNUSABLE = Dealing([], NOTHING)
"""Stands for any that is malformed. Holders list it all the same, as proof."""


class Dealt(NamedTuple):
    dealing: Dealing
    holder: int
    """Who adds the masked vector to its part."""


class Result(NamedTuple):
    update: Update
    evidence: list[bytes]
    """The digests of the blobs that an auditor needs, besides the record of the statements."""
    patterns: int
    """How many foreign ones were taken out of the sum."""
    totals: Totals
    record: JointRecord | None
    coverage: float
    """The part of that record's weight that is in the sum."""
    marks: dict[int, Mark]


class Tally:
    def __init__(
        self, transcript: Transcript, base: Model, inspect: Inspect | None, compute: Compute
    ) -> None:
        """Without `inspect`, what the shared set gives is taken on trust."""
        self.transcript, self.terms = transcript, transcript.terms
        self._base, self._inspect, self.compute = base, inspect, compute
        self._schema = transcript.blobs.schema
        self.marks: dict[int, Mark] = dict(self.terms.refused)
        """These hold also when the sum fails."""
        self.after = NOTHING
        self.dealt: dict[int, Dealt] = {}
        self.directions: list[Readable] = []
        self.slope = 0.0
        self.inspection = Inspection(np.zeros(0))
        self.opening = Opening(NOTHING, NOTHING, False, False, {})
        """What all holders' openings must have in common."""
        self.probes = probes.Probes([])
        self.openings_hash = NOTHING
        self.record: list[Statement] = []
        self._evidence: list[bytes] = []

    async def run(self) -> Result:
        """Raises SumFailedError."""
        await self._gather_dealings()
        joint = await self._joint_record()
        commitments = await self._commitments()
        parts = await self._parts(commitments)
        update = await self.compute(lambda: self._add_up(parts.values()))
        proposal = await self._agree_on_probes(commitments, is_scored=update is not None)
        openings = await self._openings(parts)
        confirmed = await self._acknowledgements(openings)
        self.probes, numbers = probes.Probes([]), numbers_of(self.terms, [*openings.values()])
        if (convicted := too_long(self.terms, numbers)) or update is None:
            self.marks |= dict.fromkeys(convicted, Refusal.TOO_LONG)
            raise SumFailedError(Cause.OVERFLOW)
        self.marks |= marks_of(self.transcript, numbers, confirmed, self.slope)
        if proposal.patterns:
            foreign = (proposal.layer, np.array(proposal.patterns))
            update = await self.compute(partial(without_patterns, self._schema, update, *foreign))
        total = Share((), [*parts.values()])
        words = [np.zeros(0, RING), *(total[piece] for piece in pieces_in([self.terms.totals]))]
        totals = Totals.from_words(self.terms.shape, np.concatenate(words))
        weights = joint.weights if joint else {}
        coverage = sum(weights.get(one, 0) for one in self.dealt) / (sum(weights.values()) or 1)
        return Result(
            update, self._evidence, len(proposal.patterns), totals, joint, coverage, self.marks
        )

    async def speak(self, step: Step) -> None:
        """A holder makes its own statement here."""

    def dealing_in(self, statement: Statement) -> Dealing | None:
        """None if it is of another step."""
        dealing: Dealing = short_body(statement, Dealing) or UNUSABLE
        is_whole = len(dealing.keys) == len(self.terms.holders) and all(
            map(is_usable, dealing.keys)
        )
        return None if statement.step is not Step.DEAL else dealing if is_whole else UNUSABLE

    def disputes_in(self, statement: Statement) -> dict[int, bytes] | None:
        disputes: dict[int, bytes] | None = short_body(statement, dict[int, Bytes32])
        fits = (statement.step, statement.after) == (Step.ACKNOWLEDGE, self.openings_hash)
        return disputes if fits and statement.member in self.dealt else None

    async def masked(self, author: int, dealing: Dealing) -> Vector:
        size = self.terms.size
        return await self.transcript.read_vector("masked", author, dealing.masked, RING, size)

    async def _step(
        self, step: Step, kind: Any, speakers: Collection[int] | None = None
    ) -> dict[int, Any]:
        """Each speaker's body. All must have seen the same statements before."""
        speakers = speakers or self.terms.holders
        await self.speak(step)
        statements = await self.transcript.wait(step, speakers, self.after)
        spoken = [one.member for one in statements]
        if silent := [member for member in speakers if member not in spoken]:
            raise SumFailedError(Cause.SILENT, silent[0])
        bodies = {one.member: await self.transcript.read(one, kind) for one in statements}
        self.after = hash_of(*statements)
        self.record += statements
        self._evidence += [one.body for one in statements if one.in_blob]
        return bodies

    async def _listed[T](
        self, step: Step, body_of: Callable[[Statement], T | None]
    ) -> dict[int, tuple[T, int]]:
        """Authors' statements, each with the first holder who lists it. One holder is enough, so
        no others can keep an author out."""
        found: dict[int, tuple[T, int]] = {}
        for holder, statements in (await self._step(step, list[Statement])).items():
            for one in statements:
                if one.member not in found:
                    if (body := body_of(one)) is None or not self.transcript.is_genuine(one):
                        raise SumFailedError(Cause.MALFORMED, holder)
                    found[one.member] = (body, holder)
        return found

    async def _gather_dealings(self) -> None:
        terms = self.terms
        if len(terms.holders) < 2 or len(terms.counted & {*terms.shares}) < terms.least_authors:
            raise SumFailedError(Cause.TOO_FEW)
        for step in (Step.HOLD, Step.RESCUE):
            listed = await self._listed(step, self.dealing_in)
            for author in sorted(listed.keys() - self.dealt.keys() - self.marks.keys()):
                if listed[author][0] is UNUSABLE:
                    self.marks[author] = Refusal.UNUSABLE
                else:
                    self.dealt[author] = Dealt(*listed[author])
        if len(terms.counted & {*self.dealt}) < terms.least_authors:
            raise SumFailedError(Cause.TOO_FEW)

    async def _joint_record(self) -> JointRecord | None:
        """The one that most of the weight names. The sums in it say what all its members' updates
        add up to, so a sum that lacked one would give that one away."""
        named = defaultdict[bytes, float](float)
        for author, (dealing, _) in self.dealt.items():
            named[dealing.record] += self.terms.shares[author]
        if (digest := max(sorted(named), key=named.__getitem__)) == NOTHING:
            return None
        authors = [author for author, one in self.dealt.items() if one.dealing.record == digest]
        try:
            record = await self.transcript.read_joint(digest, max(authors, key=self.terms.unit))
        except BlockMissingError, MalformedError:
            raise SumFailedError(Cause.LEFT_MIDWAY) from None
        if record.weights.keys() - self.marks.keys() != {*authors}:
            raise SumFailedError(Cause.LEFT_MIDWAY)
        self.marks |= dict.fromkeys(self.dealt.keys() - authors, Refusal.UNUSABLE)
        self.dealt = {author: self.dealt[author] for author in authors}
        if len(self.terms.counted & {*authors}) < self.terms.least_authors:
            raise SumFailedError(Cause.TOO_FEW)
        self._evidence.append(digest)
        return record

    async def _commitments(self) -> dict[int, Commitment]:
        commitments = await self._step(Step.COMMIT, Commitment | None)
        for holder in (holder for holder, body in commitments.items() if body is None):
            if self.terms.is_retry:
                raise SumFailedError(Cause.OTHER_AUTHORS)
            raise SumFailedError(Cause.MALFORMED, holder)
        return commitments

    async def _parts(self, commitments: dict[int, Commitment]) -> dict[int, Vector]:
        keys, size = await self._step(Step.REVEAL, Bytes32), self.terms.size
        digests = {holder: one.part for holder, one in commitments.items()}
        self._evidence += digests.values()
        read = self.transcript.read_vector
        return {
            holder: await _owed_by(holder, read("part", holder, digest, RING, size, keys[holder]))
            for holder, digest in digests.items()
        }

    def _add_up(self, parts: Collection[Vector]) -> Update | None:
        """The authors' mean, unless it is too long. Also sets the probes' directions."""
        terms, total, means = self.terms, Share((), [*parts]), dict[Section, Readable]()
        whole, fits = math.fsum(terms.shares[one] * RADIUS_UNITS for one in self.dealt), True
        for section, span in terms.sections.items():
            longest = math.fsum(terms.unit(author, section) for author in self.dealt)
            values = floats_of(total, span)
            fits &= (norm := norm_of(values)) <= CLIPPED_UP_TO * longest
            values *= np.float32(terms.radii[section] * (longest / whole) / max(norm, longest))
            if section is Section.CHANGE:  # As 16-bit levels, it takes half of the memory.
                update = quantised(self._schema, values)
            means[section] = update.flat if section is Section.CHANGE else values
            del values
        self.directions = [*means.values()]
        if not fits:
            return None
        update = with_buffers(self._schema, self._base.tensors, update, means)
        if Section.GRADIENT in means:
            self.inspection = Inspection(means[Section.GRADIENT])
        elif self._inspect:
            self.inspection = self._inspect(update)
        else:
            return update
        self.directions.append(self.inspection.gradient)
        self.slope = norm_of(self.inspection.gradient)
        return update

    async def _agree_on_probes(
        self, commitments: dict[int, Commitment], is_scored: bool
    ) -> Proposal:
        first = next(iter(self.terms.holders))
        proposal: Proposal = (await self._step(Step.PROBE, Proposal, [first]))[first]
        self._evidence.append(proposal.probes)
        if not probes.is_well_formed(proposal, self._schema, is_scored):
            raise SumFailedError(Cause.MALFORMED, first)
        kinds = (is_scored, proposal.is_screened)
        levels = await _owed_by(first, probes.read_levels(self.transcript, proposal.probes, *kinds))
        if not await self.compute(lambda: self._is_own(proposal, levels)):
            raise SumFailedError(Cause.FALSE_PROBE, first)
        self.slope, self.directions, self.inspection = proposal.slope, [], Inspection(np.zeros(0))
        salts = await self._step(Step.APPROVE, Bytes32)
        for holder, salt in salts.items():
            if hash_of(salt) != commitments[holder].salt_hash:
                raise SumFailedError(Cause.MALFORMED, holder)
        self.opening = Opening(proposal.probes, hash_of(*salts.values()), *kinds, {})
        self.probes = await self.compute(
            lambda: probes.probes_of(self.transcript, levels, self.opening)
        )
        return proposal

    def _is_own(self, proposal: Proposal, levels: Vector) -> bool:
        """As far as this party knows what it should be."""
        if not probes.fit(levels, self.directions):
            return False
        if len(self.directions) == len(self.terms.sections):
            return True
        is_near = abs(proposal.slope - self.slope) <= probes.TOLERANCE * self.slope
        return is_near and probes.screens_fit(self.terms, proposal, levels, self.inspection)

    async def _openings(self, parts: dict[int, Vector]) -> dict[int, Opening]:
        openings: dict[int, Opening] = await self._step(Step.OPEN, Opening)
        self.openings_hash = self.after
        wholes = await self.compute(lambda: self.probes.products([*parts.values()]))
        for (holder, opening), whole in zip(openings.items(), wholes, strict=True):
            shape = {a: (row.has_masked, len(row.products)) for a, row in opening.rows.items()}
            due = {a: (one.holder == holder, self.probes.columns) for a, one in self.dealt.items()}
            if opening.without_rows() != self.opening or shape != due:
                raise SumFailedError(Cause.MALFORMED, holder)
            if signed_sums(row.products for row in opening.rows.values()) != signed_sums([whole]):
                raise SumFailedError(Cause.ALTERED_SUM, holder)
        return openings

    async def _acknowledgements(self, openings: dict[int, Opening]) -> dict[int, bool]:
        """For each author who answered, whether it accepted its numbers."""
        answers = await self._listed(Step.CLOSE, self.disputes_in)
        for author, (disputes, _) in answers.items():
            for holder in (holder for holder in openings if holder in disputes):
                if await self._is_upheld(author, holder, disputes[holder], openings[holder]):
                    raise SumFailedError(Cause.ALTERED_SCORE, holder)
        return {author: not disputes for author, (disputes, _) in answers.items()}

    async def _is_upheld(self, author: int, holder: int, secret: bytes, opening: Opening) -> bool:
        """The author has shown the share that this holder had anyway."""
        (dealing, _), row = self.dealt[author], opening.rows[author]
        if public_key(secret) != dealing.keys[[*self.terms.holders].index(holder)]:
            return False
        purpose = self.transcript.purpose("mask", author, holder)
        seed = agreed_seed(secret, self.terms.holders[holder], purpose)
        try:
            share = Share([seed], [await self.masked(author, dealing)] if row.has_masked else [])
        except BlockMissingError, MalformedError:
            return False
        true = await self.compute(lambda: self.probes.products([share]))
        return signed_sums(true) != signed_sums([row.products])


async def _owed_by(holder: int, reading: Awaitable[Vector]) -> Vector:
    try:
        return await reading
    except BlockMissingError:
        raise SumFailedError(Cause.SILENT, holder) from None
    except MalformedError:
        raise SumFailedError(Cause.MALFORMED, holder) from None
