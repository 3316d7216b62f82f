"""Chances in proportion to reputation."""

from incentives.selectors import Pool


def reputation(pool: Pool) -> list[int]:
    return pool.draw({one.member: one.reputation for one in pool.candidates}, pool.count)
