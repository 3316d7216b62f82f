"""The public vectors against which each update is opened: one number for each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from node.learning.model.schema import Array
from node.secure.messages import Opening
from node.secure.sections import Section, norm_of
from node.secure.sharing import Probe, Vector, pieces_in
from node.secure.terms import Terms
from node.secure.transcript import Transcript, hash_of

PROBE_UNITS = 2.0**24
"""The norm of every probe."""
LEVEL = np.dtype("<i4")
TOLERANCE = 0.02
"""By which a proposed gradient may differ from a validator's own, as machines round differently."""


@dataclass(frozen=True)
class _Shifted:
    vector: Vector
    by: int

    def __getitem__(self, piece: slice) -> Array:
        return self.vector[piece.start + self.by : piece.stop + self.by]


def chunks_of(directions: Sequence[Array]) -> Iterator[memoryview]:
    """Each section of the sum, and then the gradient, scaled to the probes' norm."""
    return (levels.view(np.uint8).data for one in directions for levels in _levels(one))


def fit(levels: Vector, directions: Sequence[Array]) -> bool:
    start = 0
    for direction in directions:
        error = 0.0
        for own in _levels(direction):
            given = levels[start : (start := start + len(own))]
            error += float(np.square(given.astype(np.float64) - own).sum())
        if error > (TOLERANCE * PROBE_UNITS) ** 2:
            return False
    return True


async def read_levels(transcript: Transcript, digest: bytes, is_scored: bool) -> Vector:
    terms = transcript.terms
    size = terms.size + terms.sections[Section.CHANGE].stop * is_scored
    return await transcript.read_vector("probes", next(iter(terms.holders)), digest, LEVEL, size)


def probes_of(terms: Terms, levels: Vector, opening: Opening) -> list[Probe]:
    """One for each section, which checks its norm, and then the one that gives the score."""
    places = [(section, levels) for section in terms.sections.values()]
    if opening.is_scored:
        places.append((terms.sections[Section.CHANGE], _Shifted(levels, terms.size)))
    return [Probe(*place, hash_of(opening.dither_seed, n)) for n, place in enumerate(places)]


def _levels(direction: Array) -> Iterator[Array]:
    scale = PROBE_UNITS / (norm_of(direction) or 1.0)
    for piece in pieces_in([slice(0, len(direction))]):
        yield np.rint(direction[piece].astype(np.float64) * scale).astype(LEVEL)
