"""The floor on participation: some rounds go by turns, whatever the selector would choose."""

import math
from fractions import Fraction

from incentives.selectors import Pool


def goes_by_turns(round_: int, floor: float) -> bool:
    """True of a share `floor` of all rounds, evenly spaced from the first."""
    share = Fraction(str(floor))
    return math.ceil(round_ * share) > math.ceil((round_ - 1) * share)


def longest_waiting(pool: Pool) -> list[int]:
    """Unpaid turns do not count, so nothing that a member declares moves it in this queue."""
    queue = sorted(pool.shuffled(), key=lambda one: one.paid_turn)
    return [one.member for one in queue[: pool.count]]
