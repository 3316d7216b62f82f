"""Oort (Lai et al., 2021): members of high loss and many samples, unless they are slow."""

import math
from collections.abc import Sequence
from decimal import Context, Decimal
from itertools import pairwise

from incentives.selectors import Candidate, Pool

EXPLORATION, DECAY, LEAST_EXPLORATION = Decimal("0.9"), Decimal("0.98"), Decimal("0.2")
CUTOFF = CLIP = 0.95
PACER_ROUNDS, PACER_STEP = 20, 0.05

_EXACT = Context()


def oort(pool: Pool, fast_share: float) -> list[int]:
    """`fast_share` is the share of members who, at first, count as fast enough."""
    wanted = _quantile([one.seconds for one in pool.candidates], paced(fast_share, pool.utilities))
    fresh = {one.member: one.weight * haste(one, wanted) for one in pool.candidates if not one.turn}
    share = max(EXPLORATION * _EXACT.power(DECAY, pool.round - 1), LEAST_EXPLORATION)
    known = utilities([one for one in pool.candidates if one.turn], pool.round, wanted)
    count = min(pool.count - min(int(share * pool.count), len(fresh)), len(known))
    bar = CUTOFF * sorted(known.values())[-count] if count else 0
    best = {member: utility for member, utility in known.items() if utility >= bar}
    return pool.draw(best, count) + pool.draw(fresh, pool.count - count)


def utilities(known: Sequence[Candidate], round_: int, wanted: float) -> dict[int, float]:
    """Statistical utility is clipped, and scaled to at most 1 like the bonus for having waited."""
    most = _quantile([one.weight * one.loss for one in known], CLIP) or 1.0
    age = 0.1 * float(_EXACT.ln(round_))
    return {
        one.member: (min(one.weight * one.loss / most, 1) + math.sqrt(age / one.turn))
        * haste(one, wanted)
        for one in known
    }


def haste(candidate: Candidate, wanted: float) -> float:
    ratio = wanted / candidate.seconds if candidate.seconds > wanted else 1.0
    return ratio * ratio


def paced(share: float, history: Sequence[float]) -> float:
    """Slower members are let in after each stretch of rounds that brought less than the last."""
    ends = range(PACER_ROUNDS, len(history) + 1, PACER_ROUNDS)
    sums = [math.fsum(history[end - PACER_ROUNDS : end]) for end in ends]
    return share + PACER_STEP * sum(after < before for before, after in pairwise(sums))


def _quantile(values: Sequence[float], share: float) -> float:
    return sorted(values)[min(int(share * len(values)), len(values) - 1)] if values else 0.0
