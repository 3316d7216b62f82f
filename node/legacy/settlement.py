"""How contracts 1 to 3 scored and paid, for audits and views of their runs.

Version 1 tolerated nobody, and paid the lower of the two scores.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from incentives.scores import FULL, Mark, Score, divide, middle
from incentives.settlement import NEUTRAL
from incentives.shapley import Vector

TOLERATED = 3750
"""Above this, a member that had earned more than it owed was still accepted."""
WHOLE = 10**9
MIN_TO_OUTVOTE = 4


class Standing(NamedTuple):
    weight: int
    reputation: int = NEUTRAL
    debt: int = 0
    rewards: int = 0


class Working(NamedTuple):
    """One update's outcome, and the steps between."""

    accepted: bool
    reputation: int
    reward: int
    debt: int
    bar: int
    """The reputation to exceed."""
    worth: int
    """The shared score, as far as the hold-out score bears it out."""
    points: int
    """The worth that would earn the round's whole reward."""
    claim: int
    cap: int
    credit: int


def to_points(values: Vector, _shares: Vector, loss: float) -> list[int]:
    scale = max(float(np.abs(values).sum()), 0.1 * abs(loss))
    return [int(value / scale * FULL) if scale else 0 for value in values]


def median_scores(
    authors: Sequence[int], sheets: Mapping[int, Sequence[Mark]], validators: int
) -> dict[int, Score | None]:
    """Each author's medians, or None unless a majority of validators got its update."""
    medians: dict[int, Score | None] = {}
    for index, author in enumerate(authors):
        given = {by: one for by, sheet in sheets.items() if isinstance(one := sheet[index], Score)}
        others = [score for by, score in given.items() if by != author]
        valid = 2 * len(given) > validators and others
        medians[author] = Score(*map(middle, zip(*others, strict=True))) if valid else None
    return medians


def settle(
    medians: Mapping[int, Score | None],
    standings: Mapping[int, Standing],
    round_reward: int,
    by_weight: bool,
    version: int,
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
            merit = _clamp(divide(score.shared * weights * NEUTRAL, weight * FULL), NEUTRAL)
            reputation = (3 * reputation + NEUTRAL + merit) // 4
            accepted, share = by_weight or reputation > bar, weight * WHOLE // weights
            limit = max(score.holdout, 0) + FULL * weight // (4 * weights)
            worth = min(score.shared, limit if version > 1 else score.holdout)
            claim = share if by_weight else divide(worth * WHOLE, points)
        capped = _clamp(claim, 2 * share)
        parts = (claim, 2 * share, capped if accepted else min(capped, 0))
        claim, cap, credit = (divide(round_reward * part, WHOLE) for part in parts)
        outcome = (accepted, reputation, max(credit - debt, 0), max(debt - credit, 0))
        workings.append(Working(*outcome, bar, worth, points, claim, cap, credit))
    return workings


def _clamp(value: int, bound: int) -> int:
    return max(-bound, min(bound, value))
