"""Weighted sums of updates, the same bits on any machine.

Every reduction adds whole numbers below 2**53, which float64 does exactly in any order, or is an
exactly rounded `fsum`. All else is one correctly rounded IEEE 754 operation an element.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from node.learning.model.codec import Update, quantise
from node.learning.model.schema import Array, Readable, Schema, TensorSpec, pieces

COEFFICIENT_BITS = 26
"""With 15-bit levels and 2**10 members, a sum stays within 2**51."""


class WeightedSum(NamedTuple):
    """Σ factor · update, with no factor below 0."""

    updates: Sequence[Update]
    factors: Sequence[float]

    def of(self, spec: TensorSpec) -> Iterator[tuple[slice, Array]]:
        """One flattened parameter's change, in float64, a piece at a time.

        Coefficients round down, so that the sum never leaves the clipping radius.
        """
        pairs = list(zip(self.updates, self.factors, strict=True))
        scaled = [factor * update.scales[spec.name] for update, factor in pairs]
        shift = COEFFICIENT_BITS - math.frexp(max(scaled, default=0.0))[1]
        coefficients = np.floor(np.ldexp(scaled, shift))
        for piece in pieces(spec.size):
            total = np.zeros(piece.stop - piece.start)
            for coefficient, update in zip(coefficients, self.updates, strict=True):
                total += update.levels[spec.name].ravel()[piece] * coefficient
            total *= math.ldexp(1.0, -shift)
            yield piece, total


@dataclass(frozen=True)
class Cohort:
    """What an aggregator gets: the accepted updates that are not zero, and how to clip them."""

    schema: Schema
    updates: Sequence[Update]
    weights: Sequence[int]
    radius: float
    hostile: int
    """How many of them to guard against: fewer than half."""
    momentum: Mapping[str, Readable]
    beta: float
    losses: Sequence[float]
    """As their authors declared; 0 where the settings ask for no declarations."""
    rate: float
    """The members' learning rate."""
    past: Sequence[Sequence[float]] = ()
    """For each earlier round, what the same authors declared then, or 0."""

    @property
    def history(self) -> list[Sequence[float]]:
        return [*self.past, self.losses]

    @property
    def clips(self) -> list[float]:
        return [clip_factor(update, self.radius) for update in self.updates]

    def weighted_sum(self, shares: Sequence[float]) -> WeightedSum:
        """Of the clipped updates. `shares` add up to at most 1."""
        pairs = zip(shares, self.clips, strict=True)
        return WeightedSum(self.updates, [share * clip for share, clip in pairs])

    def coordinatewise(self, reduce: Callable[[Array], Array]) -> WeightedSum:
        """`reduce` gets the clipped updates' values of some coordinates, each column sorted."""

        def change(spec: TensorSpec) -> Array:
            pairs = zip(self.updates, self.clips, strict=True)
            scales = np.array([[update.scales[spec.name] * clip] for update, clip in pairs])
            result = np.empty(spec.size)
            for piece, levels in _stacked(spec, self.updates):
                result[piece] = reduce(np.sort(levels * scales, axis=0))
            return result

        update = quantise(self.schema, change)
        return WeightedSum([update], [clip_factor(update, self.radius)])

    def gram(self, *others: Update) -> Array:
        """Inner products of the clipped updates and `others`, clipped too."""
        updates = [*self.updates, *others]
        clips = np.array([clip_factor(update, self.radius) for update in updates])
        total = np.zeros((len(updates), len(updates)))
        for spec in self.schema.parameters:
            dots = np.zeros(total.shape, np.int64)
            for _, levels in _stacked(spec, updates):
                dots += (levels @ levels.T).astype(np.int64)
            scales = np.array([update.scales[spec.name] for update in updates]) * clips
            total += dots * np.outer(scales, scales)
        return total


def clip_factor(update: Update, radius: float) -> float:
    return min(1.0, radius / update.norm) if update.norm else 0.0


def clip_radius(updates: Sequence[Update], weights: Sequence[int], ceiling: float) -> float:
    """The weighted median norm of the updates that are not zero, but at most `ceiling`."""
    moving = [(u.norm, weight) for u, weight in zip(updates, weights, strict=True) if u.norm]
    return min(weighted_median(moving), ceiling) if moving else 0.0


def weighted_median(pairs: Sequence[tuple[float, int]]) -> float:
    """The smallest value that at least half of the weight does not exceed."""
    ordered = sorted(pairs)
    running = list(accumulate(weight for _, weight in ordered))
    return next(v for (v, _), up in zip(ordered, running, strict=True) if 2 * up >= running[-1])


def shares_of(weights: Sequence[float]) -> list[float]:
    total = math.fsum(weights)
    return [weight / total for weight in weights]


def distances(gram: Array, shares: Sequence[float]) -> list[float]:
    """From each vector to Σ share · vector, given their inner products."""
    dots = [math.fsum(row) for row in (gram * np.array(shares)).tolist()]
    own = math.fsum(share * dot for share, dot in zip(shares, dots, strict=True))
    return [math.sqrt(max(float(gram[i, i]) - 2 * dot + own, 0.0)) for i, dot in enumerate(dots)]


def _stacked(spec: TensorSpec, updates: Sequence[Update]) -> Iterator[tuple[slice, Array]]:
    for piece in pieces(spec.size):
        rows = [update.levels[spec.name].ravel()[piece] for update in updates]
        yield piece, np.array(rows, np.float64)
