"""Rounds that close without their stragglers (FedBuff: Nguyen et al., 2022)."""

import math
from collections.abc import Collection

from incentives.settlement import MIN_TO_OUTVOTE

EVERYONE = 10_000
"""A quorum is in these parts."""


def is_quorum(present: Collection[int], trusted: Collection[int], quorum: int) -> bool:
    count = sum(member in present for member in trusted)
    return count >= MIN_TO_OUTVOTE and count * EVERYONE >= len(trusted) * quorum


def discounted(weight: int, staleness: int) -> int:
    """By 1/√(1 + staleness)."""
    return max(math.isqrt(weight * weight // (1 + staleness)), 1) if staleness else weight
