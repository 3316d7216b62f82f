"""Power-of-Choice (Cho et al., 2022): of some members drawn by weight, those of highest loss.

It is their rpow-d, which goes by each member's last loss and so needs no further phase.
"""

import math

from incentives.selectors import Pool


def power_of_choice(pool: Pool, oversampling: float) -> list[int]:
    """`oversampling` is how many are drawn for each place."""
    weights = {one.member: one.weight for one in pool.candidates}
    drawn = pool.draw(weights, math.ceil(max(oversampling, 1) * pool.count))
    losses = {one.member: one.loss for one in pool.candidates}
    return sorted(drawn, key=lambda member: -losses[member])[: pool.count]
