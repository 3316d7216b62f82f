"""TiFL (Chai et al., 2020): members are sorted into tiers by speed, and a round's trainers come
from one tier, so that none waits for a much slower one."""

import math
from itertools import batched

from incentives.selectors import Pool


def tifl(pool: Pool, tiers: float) -> list[int]:
    """A tier's chance grows with the rank of its mean loss. In place of the paper's credits, it is
    also halved for each faster tier."""
    by_speed = sorted(pool.shuffled(), key=lambda one: one.seconds)
    count = max(min(int(tiers), len(by_speed) // pool.count), 1)
    groups = [*batched(by_speed, math.ceil(len(by_speed) / count) or 1, strict=False)]
    losses = [math.fsum(one.loss for one in group) / len(group) for group in groups]
    ranked = sorted(range(len(groups)), key=losses.__getitem__)
    chances = {tier: math.ldexp(rank, -tier) for rank, tier in enumerate(ranked, 1)}
    chosen = [one for tier in pool.draw(chances, 1) for one in groups[tier]]
    return pool.draw({one.member: 1 for one in chosen}, pool.count)
