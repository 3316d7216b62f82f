"""The bins of each input. Members count their rows on a fine public grid, and the bins are
quantiles of the sum."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from node.learning.model.schema import Array

MAX_BINS = 64
LARGEST = np.finfo(np.float32).max
_STEPS = np.arange(-255, 256) / 256
_AROUND_MEAN = _STEPS / (1 - np.abs(_STEPS))
"""In deviations: steps of 0.004 at the mean, and of 0.06 three deviations away."""
_ABOVE_ZERO = np.ldexp(1 + np.arange(4) / 4, np.arange(-16, 0)[:, None]).ravel()
"""For amounts that span many powers of ten."""


class Bins:
    """A histogram has the cells of one input after those of the other. Each input has one below
    each of its edges, one for all greater values, and one for missing values."""

    def __init__(self, edges: Sequence[Array]) -> None:
        self.edges = edges
        self.starts = np.cumsum([0, *(len(one) + 2 for one in edges)])
        self.size = int(self.starts[-1])

    @classmethod
    def grid(cls, scales: Sequence[tuple[float, float]]) -> Bins:
        def points(mean: float, deviation: float) -> Array:
            small = deviation * _ABOVE_ZERO if abs(mean) < 2 * deviation else _ABOVE_ZERO[:0]
            found = np.concatenate([mean + deviation * _AROUND_MEAN, small])
            return np.unique(found.clip(-LARGEST, LARGEST).astype(np.float32))

        return cls([points(*scale) for scale in scales])

    def quantiles(self, counts: Array) -> Bins:
        """A very frequent value counts as one bin, so that the others still get theirs."""
        chosen = []
        for edges, own in zip(self.edges, np.split(counts, self.starts[1:-1]), strict=True):
            own = own[:-1].clip(0, 2**40)
            below = np.cumsum(own.clip(max=own.sum() // MAX_BINS + 1))
            places = np.unique(
                np.searchsorted(below * MAX_BINS, below[-1] * np.arange(1, MAX_BINS))
            )
            chosen.append(edges[places[below[places] < below[-1]]])
        return Bins(chosen)

    def cells_of(self, inputs: Array) -> Array:
        """A row for each input."""
        cells = np.empty(inputs.T.shape, np.int32)
        for row, values, edges, start in zip(
            cells, inputs.T, self.edges, self.starts, strict=False
        ):
            bins = np.searchsorted(edges, values, side="right")
            row[:] = start + np.where(np.isnan(values), len(edges) + 1, bins)
        return cells

    @cached_property
    def inputs(self) -> Array:
        """Of each cell."""
        return np.repeat(np.arange(len(self.edges)), np.diff(self.starts))

    @cached_property
    def thresholds(self) -> Array:
        """Each cell's upper edge."""
        return np.concatenate([np.append(one, [LARGEST, np.nan]) for one in self.edges]).astype(
            "f4"
        )
