"""How contracts 1 to 3 drew committees and trainers."""

from collections.abc import Callable, Iterable

MAX_APPEAL_COMMITTEE = 31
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
