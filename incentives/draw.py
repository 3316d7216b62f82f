"""The draws of committees and trainers, as the contract makes them.

Each takes the first eligible members of a sequence that does not depend on who is eligible.
"""

import itertools
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Mapping

from incentives.settlement import MIN_TO_OUTVOTE

APPEAL_COMMITTEE = 31

type Random = Callable[[int], int]
"""A 256-bit number for each index, from one seed."""


def draw_committee(
    weights: Mapping[int, int], barred: Collection[int], size: int | None, random: Random
) -> list[int]:
    """Members queue by a uniform number over their weight (Ohlsson, 1998), and the barred last.

    Without a `size`, or with too few who are not barred, this is the largest committee.
    """
    queue = sorted(weights, key=lambda one: (one in barred, (random(one) >> 128) // weights[one]))
    unbarred = [member for member in queue[: size or 0] if member not in barred]
    return unbarred if len(unbarred) >= MIN_TO_OUTVOTE else queue[:APPEAL_COMMITTEE]


def draw_trainers(eligible: set[int], roster: int, count: int, random: Random) -> set[int]:
    """Each as likely as any other."""
    chosen, indices = set[int](), itertools.count()
    while len(chosen) < count < len(eligible):
        chosen |= eligible & {random(next(indices)) % roster}
    return chosen or eligible


def draw_by_weight(weights: Mapping[int, int], randoms: Iterable[int]) -> list[int]:
    """One member for each random number, by weight and without replacement."""
    left = sorted(weights)
    drawn = []
    for random in randoms:
        ends = list(itertools.accumulate(weights[member] for member in left))
        drawn.append(left.pop(bisect_right(ends, random % ends[-1])))
    return drawn
