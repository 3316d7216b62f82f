"""What one server has to show: a chain, a folder and, in a node, the member itself."""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from cachetools import LRUCache

from node.audit.auditor import Brief, audit
from node.audit.report import Report
from node.chain.follower import Follower
from node.chain.ledger import Ledger
from node.chain.rpc import Rpc
from node.errors import ChainError
from node.home import Home
from node.observations import Observations
from p2p.store import BlockStore

if TYPE_CHECKING:
    from node.peer import Peer

PARALLEL_RECEIPTS = 16


class Site:
    def __init__(
        self,
        follower: Follower,
        home: Home,
        open_store: Callable[[], BlockStore],
        peer: Peer | None = None,
    ) -> None:
        self.follower, self.home, self.open_store, self.peer = follower, home, open_store, peer
        self.gas: LRUCache[str, int] = LRUCache(100_000)
        self._token = home.api_token()
        self._observed: tuple[int, Observations] | None = None
        self._audits: dict[bool, asyncio.Task[Report]] = {}
        self._rest_until = 0.0
        self._decimals: int | None = None

    @property
    def ledger(self) -> Ledger:
        return self.follower.ledger

    @property
    def observed_at(self) -> int:
        path = self.home.observations_path
        return path.stat().st_mtime_ns if path.exists() else 0

    @property
    def observations(self) -> Observations:
        if self._observed is None or self._observed[0] != self.observed_at:
            self._observed = (self.observed_at, Observations.read(self.home))
        return self._observed[1]

    def accepts(self, token: str) -> bool:
        return secrets.compare_digest(token.encode(), self._token.encode())

    async def decimals(self) -> int:
        if self._decimals is None:
            self._decimals = int(await self.follower.token.read("decimals"))
        return self._decimals

    async def look_up_gas(self, transactions: Iterable[str]) -> None:
        async def look_up(digest: str) -> None:
            if not (receipt := await self.follower.rpc("eth_getTransactionReceipt", digest)):
                raise ChainError(f"{self.follower.rpc.name} has no receipt of {digest}")
            self.gas[digest] = int(receipt["gasUsed"], 16)

        unknown = [digest for digest in transactions if digest not in self.gas]
        for start in range(0, len(unknown), PARALLEL_RECEIPTS):
            await asyncio.gather(*map(look_up, unknown[start : start + PARALLEL_RECEIPTS]))

    async def audit(self, with_key: bool) -> Report:
        """Callers share an audit that is under way. Those without the token cannot have one made
        for more than a tenth of the time, and meanwhile get the last."""
        task = self._audits.get(with_key)
        if task is None or (task.done() and (with_key or time.monotonic() > self._rest_until)):
            task = self._audits[with_key] = asyncio.create_task(self._audit(with_key))
        return await asyncio.shield(task)

    async def _audit(self, with_key: bool) -> Report:
        """On a thread and a ledger of its own, so that a node's duties go on meanwhile."""

        async def run() -> Report:
            async with Rpc(str(self.follower.rpc.url)) as rpc:
                follower = await Follower.start(rpc, self.follower.locator)
                brief = Brief(self.home.key() if with_key else None, scores=False)
                return await audit(follower, self.open_store(), brief)

        began = time.monotonic()
        try:
            return await asyncio.to_thread(lambda: asyncio.run(run()))
        finally:
            if not with_key:
                self._rest_until = began + 10 * (time.monotonic() - began)
