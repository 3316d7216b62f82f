"""Agnostic federated learning (Mohri et al., 2019): the model descends and the members' weights
ascend on the weighted loss, so that it minimises the worst member's."""

from collections.abc import Sequence
from itertools import accumulate
from statistics import median_low

from node.learning.aggregation.weighted_sum import Cohort, WeightedSum, shares_of

LOSS_RANGE = 10
"""Losses are members' own word, so none counts as more than this many times the median."""


def afl(cohort: Cohort, rate: float) -> WeightedSum:
    """It takes one step of `rate` for each round so far, from the members' shares of the weight."""
    weights = shares_of(cohort.weights)
    for declared in cohort.history:
        middle = median_low([loss for loss in declared if loss] or [0.0])
        losses = (min(loss or middle, LOSS_RANGE * middle) for loss in declared)
        weights = onto_simplex([w + rate * loss for w, loss in zip(weights, losses, strict=True)])
    return cohort.weighted_sum(shares_of(weights))


def onto_simplex(point: Sequence[float]) -> list[float]:
    highest = max(point)
    point = [one - highest for one in point]  # Or huge numbers would swallow the 1.
    sums = accumulate(sorted(point, reverse=True))
    level = max((total - 1) / count for count, total in enumerate(sums, 1))
    return [max(one - level, 0.0) for one in point]
