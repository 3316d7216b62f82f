"""FedCS (Nishio and Yonetani, 2019): as many members as can finish by a deadline.

Members upload side by side, so the paper's greedy packing comes down to each one's own time.
"""

from incentives.selectors import Pool


def fedcs(pool: Pool, deadline: float) -> list[int]:
    """`deadline` is in seconds. Where too few meet it, the next fastest fill up."""
    ranked = sorted(pool.shuffled(), key=lambda one: max(one.seconds, deadline))
    return [one.member for one in ranked[: pool.count]]
