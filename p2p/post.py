"""Short messages from one member to another, relayed where there is no link."""

import asyncio
import itertools
from collections.abc import Callable

from p2p.gossip import Gossip
from p2p.visits import Visits

ANSWER_SECONDS = 10
TRIES_BEFORE_DIALLING = 6


class Post:
    """Relays can read, drop or forge messages, so each must carry its own proof."""

    def __init__(self, gossip: Gossip, visits: Visits) -> None:
        self._gossip, self._visits = gossip, visits
        self.receive: Callable[[bytes], bool] = lambda _: False
        """Says whether it took the message."""

    async def send(self, member: str, payload: bytes) -> None:
        """Returns once the message is acknowledged."""
        for tries in itertools.count():
            if await self.carry(self._gossip.route(member) or [member], payload):
                return
            link = await self._visits.link_to(member) if tries >= TRIES_BEFORE_DIALLING else None
            if link and await link.deliver([], payload, ANSWER_SECONDS):
                return
            await asyncio.sleep(0.01 * 2 ** min(tries, 9))

    async def carry(self, route: list[str], payload: bytes) -> bool:
        """`route` is what remains of the way, and is empty if the message is for this member."""
        if not route:
            return self.receive(payload)
        link = next((link for link in self._gossip.links if link.peer == route[0]), None)
        return link is not None and await link.deliver(route[1:], payload, ANSWER_SECONDS)
