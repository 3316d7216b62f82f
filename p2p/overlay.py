"""Pulls blocks from the nearest holders, and serves and relays them for others."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial

from cachetools import LRUCache

from p2p.cid import Cid
from p2p.errors import BlockAlteredError, BlockMissingError, StoreError
from p2p.gossip import Gossip
from p2p.link import Identity
from p2p.mesh import Mesh
from p2p.store import BlockStore, Take, run_job

log = logging.getLogger(__name__)

PARALLEL_PULLS = 16
RELAY_CACHE_BYTES = 8 << 20
STORED_SECONDS = 0.25
"""How long a block that is in the store anyway stays in that cache, for others who ask at once."""

Holders = Callable[[], Iterable[str]]
Keep = Callable[[bytes], Awaitable[None]]


class Overlay:
    def __init__(self, identity: Identity, store: BlockStore, patience: float) -> None:
        """A block that no holder supplies for `patience` seconds counts as missing."""
        self.gossip = Gossip(identity)
        self.mesh = Mesh(identity, self.gossip, self.serve)
        self.bytes_served = self.bytes_pulled = 0
        self._store, self._patience = store, patience
        self._recent: LRUCache[Cid, bytes] = LRUCache(RELAY_CACHE_BYTES, lambda b: len(b) + 256)
        self._in_flight: dict[Cid, tuple[int, asyncio.Task[bytes | None]]] = {}
        self._watched: dict[Cid, asyncio.Event] = {}
        self._slots = asyncio.Semaphore(PARALLEL_PULLS)

    def announce(self, roots: Iterable[Cid]) -> None:
        self.gossip.announce("holds", map(str, roots))

    def watch_for(self, cid: Cid) -> asyncio.Event:
        """It is set once someone asks for that block."""
        return self._watched.setdefault(cid, asyncio.Event())

    async def until_linked(self) -> None:
        while not self.gossip.links:
            await asyncio.sleep(0.1)

    def start_round(self) -> None:
        self._recent.clear()
        self.mesh.visits.thin_out()

    async def fetch(
        self, root: Cid, cids: Sequence[Cid], expected: Holders, take: Take, direct: bool = False
    ) -> None:
        """Store and `take` blocks of the blob `root`, from its expected and announced holders.

        With `direct`, a holder that listens is dialled, so that nobody has to relay.
        """

        def holders() -> list[str]:
            return list(dict.fromkeys([*expected(), *self.gossip.holders(str(root))]))

        def take_stored(index: int) -> bool:
            try:
                block = self._store.get(cids[index])
            except BlockMissingError, BlockAlteredError:
                return False
            take(index, block)
            return True

        def keep(index: int, block: bytes) -> None:
            self._store.put(cids[index], block)
            take(index, block)

        run = partial(run_job, self._store, len(cids))

        async def get(index: int) -> None:
            if not await run(partial(take_stored, index)):
                await self._pull(
                    cids[index], holders, index, direct, lambda b: run(partial(keep, index, b))
                )

        pulls = [asyncio.create_task(get(index)) for index in range(len(cids))]
        try:
            await asyncio.gather(*pulls)
        finally:
            for pull in pulls:
                pull.cancel()

    async def _pull(self, cid: Cid, holders: Holders, turn: int, direct: bool, keep: Keep) -> None:
        """Successive turns start at different holders, so a blob comes from several at once."""
        tried: set[str] = set()
        suspects: set[str] = set()
        pause, give_up = 0.005, None

        def route_to(holder: str) -> list[str]:
            visit = direct and self.mesh.visits.may_try(holder)
            return [holder] if visit else self.gossip.route(holder, suspects)

        def next_route() -> list[str]:
            found = (route_to(holder) for holder in holders() if holder not in tried)
            routes = sorted(filter(None, found), key=len)
            near = [route for route in routes if len(route) <= len(routes[0]) + 1]
            return near[turn % len(near)] if near else []

        while True:
            # Keeping takes a slot too, so that blocks do not pile up before a slow disk.
            async with self._slots:
                give_up = give_up or time.monotonic() + self._patience
                block = self._recent.get(cid)
                if block is None and (route := next_route()):
                    block = await self._request(cid, route, direct)
                if block is not None:
                    await keep(block)
                    self._recent.pop(cid, None)
                    return
            if route:
                tried.add(route[-1])
                # The first misses usually mean that the holder has not yet seen the phase change.
                if pause > 0.05:
                    suspects ^= set(route[:-1])
                continue
            if time.monotonic() > give_up:
                raise BlockMissingError(f"no member supplied block {cid}")
            tried.clear()
            await asyncio.sleep(pause)
            pause = min(2 * pause, 1.0)

    async def _request(self, cid: Cid, route: list[str], direct: bool = False) -> bytes | None:
        # Share a request only if it is no further from its holder: then no wait can be circular.
        distance, task = self._in_flight.get(cid, (0, None))
        if task is None or distance > len(route):
            task = asyncio.create_task(self._ask(cid, route, direct))
            self._in_flight[cid] = (len(route), task)
        return await asyncio.shield(task)

    async def _ask(self, cid: Cid, route: list[str], direct: bool) -> bytes | None:
        try:
            link = next((link for link in self.gossip.links if link.peer == route[0]), None)
            if link is None and direct:
                link = await self.mesh.visits.link_to(route[0])
            block = await link.request(cid, route[1:], self._patience) if link else None
            if block is not None:
                self._recent[cid] = block
                self.bytes_pulled += len(block)
            return block
        finally:
            if self._in_flight.get(cid, (0, None))[1] is asyncio.current_task():
                del self._in_flight[cid]

    async def serve(self, cid: Cid, route: list[str]) -> bytes | None:
        if cid in self._watched:
            self._watched[cid].set()
        block = self._recent.get(cid)
        if block is None:
            try:
                block = await run_job(self._store, 1, partial(self._store.get, cid))
                self._recent[cid] = block
                asyncio.get_running_loop().call_later(STORED_SECONDS, self._recent.pop, cid, None)
            except BlockMissingError:
                pass
            except (BlockAlteredError, StoreError) as error:
                log.warning("%s", error)
        if block is None and route:
            block = self._recent.get(cid) or await self._request(cid, route)
        self.bytes_served += len(block or b"")
        return block
