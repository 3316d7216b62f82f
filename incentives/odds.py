"""The chance that hostile members decide a round.

Exact for members that turn hostile at random, whatever their weights. Heavier ones do better.
"""

from math import comb

from incentives.draw import appeal_seats


def majority_odds(members: int, hostile: int, seats: int) -> float:
    """That more than half of the seats are hostile."""
    seats = min(seats, members)
    return _at_least(seats // 2 + 1, members, hostile, seats)


def capture_odds(members: int, hostile: int, seats: int) -> float:
    """At most: that no seat is left to appeal, or that the appeal has a hostile majority."""
    larger = appeal_seats(members, members)
    if larger <= seats:
        return majority_odds(members, hostile, seats)
    return min(
        _at_least(seats, members, hostile, seats) + majority_odds(members, hostile, larger), 1
    )


def _at_least(count: int, members: int, hostile: int, seats: int) -> float:
    ways = (comb(hostile, k) * comb(members - hostile, seats - k) for k in range(count, seats + 1))
    return sum(ways) / comb(members, seats)
