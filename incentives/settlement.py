"""Medians, acceptance, reputation and pay, to the last unit as the contract computes them.

The auditor replays rounds with these functions, and the tests hold the contract to them.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from incentives.scores import FULL, Score

NEUTRAL = 5000
"""A newcomer's reputation, on a scale from 0 to twice this."""
TOLERATED = 3750
"""Above this, a member that has earned more than it owes is still accepted."""
WHOLE = 10**9
VERSION = 3
"""Of the contract. Version 1 tolerated nobody, and paid the lower of the two scores.
Version 2 had no declarations and no slates."""


class Standing(NamedTuple):
    weight: int
    reputation: int
    debt: int
    rewards: int = 0


class Verdict(NamedTuple):
    member: int
    valid: bool
    accepted: bool
    shared: int
    holdout: int


class Payout(NamedTuple):
    member: int
    reputation: int
    reward: int
    debt: int


class Working(NamedTuple):
    """One update's outcome, and the steps between."""

    verdict: Verdict
    payout: Payout
    bar: int
    """The reputation to exceed."""
    worth: int
    """The shared score, as far as the hold-out score bears it out."""
    points: int
    """The worth that would earn the round's whole reward."""
    claim: int
    cap: int
    credit: int


def median_scores(
    authors: Sequence[int], sheets: Mapping[int, Sequence[Score | None]], validators: int
) -> dict[int, Score | None]:
    """Each author's medians, or None unless a majority of validators got its update."""
    medians: dict[int, Score | None] = {}
    for index, author in enumerate(authors):
        given = {by: score for by, sheet in sheets.items() if (score := sheet[index]) is not None}
        others = [score for by, score in given.items() if by != author]
        valid = 2 * len(given) > validators and others
        medians[author] = Score(*map(_middle, zip(*others, strict=True))) if valid else None
    return medians


def settle(
    medians: Mapping[int, Score | None],
    standings: Mapping[int, Standing],
    round_reward: int,
    by_weight: bool,
    version: int = VERSION,
) -> list[Working]:
    valid = {member: score for member, score in medians.items() if score is not None}
    weights = sum(standings[member].weight for member in valid)
    points = max(FULL, sum(abs(s.shared if version > 1 else min(s)) for s in valid.values()))
    workings = []
    for member, score in medians.items():
        weight, reputation, debt, rewards = standings[member]
        bar = TOLERATED if rewards > debt and version > 1 else NEUTRAL
        accepted, share, worth, claim = False, 0, 0, 0
        if score is None:
            reputation = 3 * reputation // 4
        else:
            merit = _clamp(_divide(score.shared * weights * NEUTRAL, weight * FULL), NEUTRAL)
            reputation = (3 * reputation + NEUTRAL + merit) // 4
            accepted, share = by_weight or reputation > bar, weight * WHOLE // weights
            limit = max(score.holdout, 0) + FULL * weight // (4 * weights)
            worth = min(score.shared, limit if version > 1 else score.holdout)
            claim = share if by_weight else _divide(worth * WHOLE, points)
        capped = _clamp(claim, 2 * share)
        parts = (claim, 2 * share, capped if accepted else min(capped, 0))
        claim, cap, credit = (_divide(round_reward * part, WHOLE) for part in parts)
        verdict = Verdict(member, score is not None, accepted, *(score or (0, 0)))
        payout = Payout(member, reputation, max(credit - debt, 0), max(debt - credit, 0))
        workings.append(Working(verdict, payout, bar, worth, points, claim, cap, credit))
    return workings


def _middle(values: Sequence[int]) -> int:
    ordered = sorted(values)
    return _divide(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2], 2)


def _divide(dividend: int, divisor: int) -> int:
    """Towards zero, as the EVM does."""
    return dividend // divisor if dividend >= 0 else -(-dividend // divisor)


def _clamp(value: int, bound: int) -> int:
    return max(-bound, min(bound, value))
