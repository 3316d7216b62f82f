"""Links to members who are not neighbours, for blobs that only a few members want.

Relaying every update to a validator would make hubs of that validator's neighbours.
"""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from cachetools import TTLCache

from p2p.link import Link

DIAL_SECONDS = 3
RETRY_SECONDS = 600
KEPT = 16
"""Up to as many stay open from round to round, which spares a small federation the handshakes.
In a larger one, a member seldom sits twice."""

Stay = Callable[[str, Callable[[Link], None]], Coroutine[Any, Any, None]]
"""Dials a member, hands over the link, and returns once that is closed or has failed."""
_Visit = tuple[asyncio.Task[None], asyncio.Future[Link | None]]


class Visits:
    def __init__(self, stay: Stay, listens: Callable[[str], bool]) -> None:
        self._stay, self._listens = stay, listens
        self._open: dict[str, _Visit] = {}
        self._unreachable: TTLCache[str, bool] = TTLCache(4096, RETRY_SECONDS)

    def may_try(self, peer: str) -> bool:
        return self._listens(peer) and peer not in self._unreachable

    async def link_to(self, peer: str) -> Link | None:
        if peer not in self._open and not self.may_try(peer):
            return None
        _, link = self._open.get(peer) or self._start(peer)
        if not link.done():
            await asyncio.wait([link], timeout=DIAL_SECONDS)
        if found := link.result() if link.done() else None:
            return found
        self._unreachable[peer] = True
        return None

    def thin_out(self, kept: int = KEPT) -> None:
        if len(self._open) > kept:
            for task, _ in self._open.values():
                task.cancel()

    def _start(self, peer: str) -> _Visit:
        link = asyncio.Future[Link | None]()

        def arrive(opened: Link) -> None:
            self._unreachable.pop(peer, None)
            link.set_result(opened)

        def leave(_: object) -> None:
            del self._open[peer]
            if not link.done():
                link.set_result(None)

        task = asyncio.create_task(self._stay(peer, arrive))
        task.add_done_callback(leave)
        self._open[peer] = (task, link)
        return task, link
