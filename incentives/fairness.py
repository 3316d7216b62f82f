"""Figures of how evenly a federation treats its members, and a model its subjects."""

import math
import statistics
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.integer]


def worst_decile(values: Sequence[float]) -> float:
    """The mean of the lowest tenth."""
    return float(np.mean(sorted(values)[: math.ceil(len(values) / 10)]))


def jain(counts: Sequence[int]) -> float | None:
    """1 if all are equal, and 1/n if one has everything."""
    squares = sum(count * count for count in counts)
    return sum(counts) ** 2 / (len(counts) * squares) if squares else None


def correlation(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Pearson's, or None if either does not vary."""
    if len({*first}) < 2 or len({*second}) < 2:
        return None
    return statistics.correlation(first, second)


def opportunity_gaps(guesses: Codes, targets: Codes, groups: Codes) -> list[float | None]:
    """For each class, the widest difference between two groups' shares of it that are recognised.

    Samples of a negative group are left out.
    """
    gaps: list[float | None] = []
    for target in range(int(targets.max()) + 1):
        own = (targets == target) & (groups >= 0)
        rates = [np.mean(guesses[own & (groups == g)] == target) for g in np.unique(groups[own])]
        gaps.append(float(max(rates) - min(rates)) if len(rates) > 1 else None)
    return gaps
