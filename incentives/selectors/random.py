"""Each as likely as any other. Without a floor, the contract makes this draw itself."""

from incentives.selectors import Pool


def random(pool: Pool) -> list[int]:
    return [one.member for one in pool.shuffled()[: pool.count]]
