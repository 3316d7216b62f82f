"""The committee draw, as the contract makes it."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from itertools import accumulate


def draw_committee(weights: Mapping[int, int], randoms: Iterable[int]) -> list[int]:
    """One seat for each random number, by weight and without replacement."""
    left = sorted(weights)
    drawn = []
    for random in randoms:
        ends = list(accumulate(weights[member] for member in left))
        drawn.append(left.pop(bisect_right(ends, random % ends[-1])))
    return drawn
