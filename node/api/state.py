"""What one server has to show: a chain, a folder and, in a node, the member itself."""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from cachetools import LRUCache
from eth_typing import HexStr
from web3.exceptions import TransactionNotFound

from node.audit.auditor import audit
from node.audit.options import AuditOptions
from node.audit.report import Report
from node.chain.client import Client
from node.chain.indexer import Indexer
from node.chain.ledger import Ledger
from node.errors import ChainError
from node.round.gathering import gather_as_guest
from node.storage.home import Home
from node.storage.observations import Observations
from p2p.store import BlockStore, DiskStore

if TYPE_CHECKING:
    from node.round.peer import Peer

PARALLEL_RECEIPTS = 16


class ServerState:
    def __init__(
        self,
        indexer: Indexer,
        home: Home,
        open_store: Callable[[], BlockStore],
        peer: Peer | None = None,
    ) -> None:
        self.indexer, self.home, self.open_store, self.peer = indexer, home, open_store, peer
        self.gas: LRUCache[str, int] = LRUCache(100_000)
        self._token = home.api_token()
        self._observed: tuple[int, Observations] | None = None
        self._generation = (indexer.ledger, secrets.token_hex(8))
        self._next_audits: dict[bool, asyncio.Task[Report]] = {}
        self._turns = {True: asyncio.Lock(), False: asyncio.Lock()}
        self._rest_until = 0.0

    @property
    def ledger(self) -> Ledger:
        return self.indexer.ledger

    @property
    def generation(self) -> str:
        if self._generation[0] is not self.ledger:
            self._generation = (self.ledger, secrets.token_hex(8))
        return self._generation[1]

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

    async def gather(self, ledger: Ledger) -> None:
        """What the folder lacks, from running members."""
        if isinstance(self.open_store(), DiskStore):
            await gather_as_guest(ledger, self.home)

    async def look_up_gas(self, transactions: Iterable[str]) -> None:
        client = self.indexer.client

        async def look_up(digest: str) -> None:
            try:
                receipt = await client.eth.get_transaction_receipt(HexStr(digest))
            except TransactionNotFound:
                raise ChainError(f"{client.name} has no receipt of {digest}") from None
            self.gas[digest] = receipt["gasUsed"]

        unknown = [digest for digest in transactions if digest not in self.gas]
        for start in range(0, len(unknown), PARALLEL_RECEIPTS):
            await asyncio.gather(*map(look_up, unknown[start : start + PARALLEL_RECEIPTS]))

    async def audit(self, with_key: bool) -> Report:
        """Callers share the next audit to begin, so that none gets a verdict on older evidence.
        Those without the token cannot have audits made for more than a tenth of the time."""
        if with_key not in self._next_audits:
            self._next_audits[with_key] = asyncio.create_task(self._audit_in_turn(with_key))
        return await asyncio.shield(self._next_audits[with_key])

    async def _audit_in_turn(self, with_key: bool) -> Report:
        async with self._turns[with_key]:
            await asyncio.sleep(0 if with_key else self._rest_until - time.monotonic())
            del self._next_audits[with_key]
            return await self._audit(with_key)

    async def _audit(self, with_key: bool) -> Report:
        """On a thread and a ledger of its own, so that a node's duties go on meanwhile."""

        async def run() -> Report:
            async with Client(str(self.indexer.client.url)) as client:
                indexer = await Indexer.start(client, self.indexer.locator)
                if with_key:
                    await self.gather(indexer.ledger)
                options = AuditOptions(
                    self.home.updated_key(indexer.ledger) if with_key else None, scores=False
                )
                return await audit(indexer, self.open_store(), options)

        began = time.monotonic()
        try:
            return await asyncio.to_thread(lambda: asyncio.run(run()))
        finally:
            if not with_key:
                self._rest_until = began + 10 * (time.monotonic() - began)
