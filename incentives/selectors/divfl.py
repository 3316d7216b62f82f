"""DivFL (Balakrishnan et al., 2022): trainers whose gradients stand for everyone's.

In place of its loss, each member declares the signs of 24 fixed projections of its gradient at the
first model. The number of signs in which two members differ measures the angle between them.
"""

from collections.abc import Iterable, Sequence

from incentives.selectors import Pool

BITS = 24
"""As many as a float32 holds."""


def divfl(pool: Pool, sample: float) -> list[int]:
    """Stochastic greedy facility location: each trainer is the best of `sample` at random."""
    signs = {one.member: int(one.loss) % 2**BITS for one in pool.candidates}
    chosen: list[int] = []
    while len(chosen) < min(pool.count, len(signs)):
        drawn = pool.draw({one: 1 for one in signs if one not in chosen}, max(int(sample), 1))
        chosen.append(
            min(drawn, key=lambda one: cost(signs.values(), [signs[n] for n in (*chosen, one)]))
        )
    return chosen


def cost(everyone: Iterable[int], trainers: Sequence[int]) -> int:
    """The sum of each member's distance from its nearest trainer."""
    return sum(min((one ^ other).bit_count() for other in trainers) for one in everyone)
