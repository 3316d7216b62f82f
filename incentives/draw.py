"""The draws of committees and trainers, as the contract makes them."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from itertools import accumulate

MAX_APPEAL_COMMITTEE = 31
JUDGING_WORK = 6000
"""The most that updates × (validators + 4) may be, for judging to fit in one transaction."""
APPEAL_WORK = 4400


def appeal_committee_size(eligible: int, updates: int) -> int:
    return min(eligible, MAX_APPEAL_COMMITTEE, APPEAL_WORK // max(updates, 1) - 4)


def draw_trainers(eligible: Iterable[int], count: int, random: Callable[[int], int]) -> set[int]:
    """Each as likely as any other. `random` is given the number still to choose from."""
    left, drawn = sorted(eligible), set[int]()
    while left and len(drawn) < count:
        place = random(len(left)) % len(left)
        drawn.add(left[place])
        left[place] = left[-1]
        left.pop()
    return drawn


def draw_committee(weights: Mapping[int, int], randoms: Iterable[int]) -> list[int]:
    """One validator for each random number, by weight and without replacement."""
    left = sorted(weights)
    drawn = []
    for random in randoms:
        ends = list(accumulate(weights[member] for member in left))
        drawn.append(left.pop(bisect_right(ends, random % ends[-1])))
    return drawn
