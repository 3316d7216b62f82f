"""The chance that hostile members decide a round.

Exact for members that turn hostile at random, whatever their weights. Heavier ones do better.
"""

from math import comb

from incentives.draw import APPEAL_COMMITTEE


def majority_odds(members: int, hostile: int, validators: int) -> float:
    """That more than half of the validators are hostile."""
    validators = min(validators, members)
    return _at_least(validators // 2 + 1, members, hostile, validators)


def capture_odds(members: int, hostile: int, validators: int) -> float:
    """At most: that no validator is left to appeal, or that the appeal has a hostile majority."""
    if members <= validators:
        return majority_odds(members, hostile, validators)
    all_hostile = exposure_odds(members, hostile, validators)
    return min(all_hostile + majority_odds(members, hostile, APPEAL_COMMITTEE), 1)


def exposure_odds(members: int, hostile: int, validators: int) -> float:
    """That every validator is hostile, so that together they can read secret updates."""
    validators = min(validators, members)
    return _at_least(validators, members, hostile, validators)


def _at_least(count: int, members: int, hostile: int, validators: int) -> float:
    ways = (
        comb(hostile, k) * comb(members - hostile, validators - k)
        for k in range(count, validators + 1)
    )
    return sum(ways) / comb(members, validators)
