"""The public vectors against which each update is opened: one number for each."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from node.learning.model.schema import Array, Readable, Schema
from node.learning.model.sketch import WIDE, signs_of
from node.secure.messages import Opening, Proposal
from node.secure.screens import (
    GRADIENTS,
    MAX_PATTERNS,
    RANDOM,
    Inspection,
    are_main_directions,
    are_same_patterns,
)
from node.secure.sections import Section, norm_of
from node.secure.sharing import DITHER, Probe, SketchProbes, Vector, inner_products, pieces_in
from node.secure.terms import Terms
from node.secure.transcript import Transcript, hash_of

PROBE_UNITS = 2.0**24
"""The norm of every probe."""
SCREENING_LEVEL = 2.0**14
"""The root mean square of a screening probe's entries."""
NOISE_LEVELS = (SCREENING_LEVEL,) * GRADIENTS + (DITHER / math.sqrt(3),) * RANDOM
"""What each of those gives for noise of length 1."""
LEVEL = np.dtype("<i4")
TOLERANCE = 0.02
"""By which a proposed gradient may differ from a validator's own, as machines round differently."""


@dataclass(frozen=True)
class _Shifted:
    vector: Vector
    by: int

    def __getitem__(self, piece: slice) -> Array:
        return self.vector[piece.start + self.by : piece.stop + self.by]


class Probes(NamedTuple):
    whole: list[Probe]
    """One for each section, which checks its norm, and then the score's."""
    screens: SketchProbes | None = None

    @property
    def columns(self) -> int:
        return len(self.whole) + (len(self.screens.probes) if self.screens else 0)

    def products(self, shares: Sequence[Vector]) -> list[list[int]]:
        return inner_products(shares, self.whole, self.screens)


def chunks_of(directions: Sequence[Readable]) -> Iterator[memoryview]:
    """Each scaled to the probes' norm: the sum's sections, the gradient, and the screens' rows."""
    return (levels.view(np.uint8).data for one in directions for levels in _levels(one))


def fit(levels: Vector, directions: Sequence[Readable]) -> bool:
    start = 0
    for direction in directions:
        error = 0.0
        for own in _levels(direction):
            given = levels[start : (start := start + len(own))]
            error += float(np.square(given.astype(np.float64) - own).sum())
        if error > (TOLERANCE * PROBE_UNITS) ** 2:
            return False
    return True


def is_well_formed(proposal: Proposal, schema: Schema, is_scored: bool) -> bool:
    outputs = {spec.name: spec.shape[0] for spec in schema.parameters if len(spec.shape) == 2}
    return (
        math.isfinite(proposal.slope)
        and (is_scored or not proposal.is_screened)
        and len(proposal.patterns) <= MAX_PATTERNS
        and all(len(row) == outputs.get(proposal.layer) for row in proposal.patterns)
        and all(abs(value) <= 1.001 for row in proposal.patterns for value in row)
    )


def screens_fit(terms: Terms, proposal: Proposal, levels: Vector, own: Inspection) -> bool:
    if (proposal.is_screened, proposal.layer) != (own.remainders is not None, own.layer):
        return False
    known = own.remainders
    if known is not None and not are_main_directions(screening_rows(terms, levels), known):
        return False
    return any(are_same_patterns(proposal.patterns, one) for one in own.patterns or [np.zeros(0)])


async def read_levels(
    transcript: Transcript, digest: bytes, is_scored: bool, is_screened: bool
) -> Vector:
    terms = transcript.terms
    changes = terms.sections[Section.CHANGE].stop
    size = terms.totals.start + changes * is_scored + GRADIENTS * min(changes, WIDE) * is_screened
    return await transcript.read_vector("probes", next(iter(terms.holders)), digest, LEVEL, size)


def screening_rows(terms: Terms, levels: Vector) -> Array:
    """The screens' directions among sketches, each of length 1."""
    changes = terms.sections[Section.CHANGE].stop
    start = terms.totals.start + changes
    rows = levels[start : start + GRADIENTS * min(changes, WIDE)]
    return rows.reshape(GRADIENTS, -1) / PROBE_UNITS


def probes_of(transcript: Transcript, levels: Vector, opening: Opening) -> Probes:
    terms, seeds = transcript.terms, (hash_of(opening.dither_seed, n) for n in count())
    whole = [Probe(section, levels, next(seeds)) for section in terms.sections.values()]
    if opening.is_scored:
        shifted = _Shifted(levels, terms.totals.start)
        whole.append(Probe(terms.sections[Section.CHANGE], shifted, next(seeds)))
    if not opening.is_screened:
        return Probes(whole)
    rows = screening_rows(terms, levels)
    width = rows.shape[1]
    rows = np.rint(rows * (SCREENING_LEVEL * math.sqrt(width))).astype(LEVEL)
    # The dither alone makes a random direction.
    screens = [
        Probe(slice(0, width), row, next(seeds))
        for row in (*rows, *np.zeros((RANDOM, width), LEVEL))
    ]
    return Probes(whole, SketchProbes(signs_of(transcript.blobs.schema), screens))


def _levels(direction: Readable) -> Iterator[Array]:
    scale = PROBE_UNITS / (norm_of(direction) or 1.0)
    for piece in pieces_in([slice(0, direction.size)]):
        yield np.rint(direction[piece].astype(np.float64) * scale).astype(LEVEL)
