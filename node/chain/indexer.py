"""Keeps a ledger in step with the chain, through reorgs and providers that cut logs short."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

from web3.types import BlockData, LogReceipt, TxReceipt

from node.chain.artifacts import FEDERATION, TOKEN, decode_event
from node.chain.client import Client
from node.chain.contract import Contract, is_federation_code
from node.chain.ledger import Ledger
from node.chain.limits import round_gas
from node.chain.locator import Locator
from node.chain.records import Event, Phase
from node.chain.versions import open_ledger
from node.errors import ChainError, RefusedError, UnreachableError
from node.system.concurrency import at_most, race
from p2p.http import is_loopback

log = logging.getLogger(__name__)

MAX_LOG_SPAN = 100_000
QUIET_SECONDS = 15.0
"""Then a block counts as confirmed, since some chains make none without a transaction."""


class LogsLackingError(ChainError):
    """The node's logs do not add up to the contract's own count."""


class Indexer:
    ledger: Ledger

    def __init__(self, client: Client, locator: Locator) -> None:
        if client.chain_id != locator.chain_id:
            raise ChainError(
                f"{client.name} serves chain {client.chain_id}, but the federation is on chain "
                f"{locator.chain_id}; correct --rpc"
            )
        self.client, self.locator, self.confirmations = client, locator, locator.confirmations
        self.contract = Contract(client, FEDERATION, locator.address)
        self.block_hash = b""
        self._last_progress = 0
        self._decimals: int | None = None
        self._synced_at = time.monotonic()
        self.failures = 0
        """Of `run`'s tries, in a row."""
        self._head_hash, self._head_since, self._clock_offset = b"", 0.0, 0.0
        self._span = MAX_LOG_SPAN
        self._turn = asyncio.Lock()
        self._waiters: dict[asyncio.Future[None], Callable[[], object]] = {}
        self._poke = asyncio.Event()

    @classmethod
    async def start(cls, client: Client, locator: Locator, earlier: Indexer | None = None) -> Self:
        """It takes over the ledger of an `earlier` one that is no longer used, and reads on."""
        indexer = cls(client, locator)
        if earlier and await client.eth.block_number >= earlier.block:
            indexer.ledger, indexer.block_hash = earlier.ledger, earlier.block_hash
            indexer._last_progress = earlier._last_progress
        await indexer.sync_patiently()
        return indexer

    @property
    def block(self) -> int:
        """The last one read."""
        return self.ledger.block if self.block_hash else self.locator.block - 1

    @property
    def silent_seconds(self) -> float:
        return time.monotonic() - self._synced_at

    @cached_property
    def token(self) -> Contract:
        return Contract(self.client, TOKEN, self.ledger.token)

    async def decimals(self) -> int:
        if self._decimals is None:
            self._decimals = int(await self.token.read("decimals"))
        return self._decimals

    @property
    def gas_limit(self) -> int:
        passed = sum(one.has_passed and one.is_applied is None for one in self.ledger.proposals)
        return round_gas(len(self.ledger.members), passed)

    async def is_genuine(self) -> bool:
        """Whether the contract was made by fedledger's creation code, and not by a look-alike."""
        created = self.ledger.created
        block = await self.client.block(created.block, transactions=True)
        transaction: Any = block["transactions"][created.position]
        return not transaction.get("to") and is_federation_code(transaction["input"])

    def now(self) -> float:
        """Chain time, carried forward while no block comes."""
        return time.monotonic() + self._clock_offset

    def may_advance(self) -> bool:
        """Whether the phase is complete or overdue, or the federation idle for too long."""
        ledger = self.ledger
        deadline = self._last_progress + ledger.rules["idleSeconds"]
        if ledger.phase is not Phase.SETUP:
            deadline = min(deadline, ledger.deadline)
        return ledger.phase is not Phase.ENDED and (ledger.complete or self.now() > deadline + 1)

    async def run(self, quickest: float = 0.01) -> None:
        """Poll quickly while things happen, and ever more slowly while nothing does."""
        quickest = quickest if is_loopback(self.client.url.host) else 0.25
        changed_at = time.monotonic()
        while True:
            events = self.ledger.events
            self._poke.clear()
            try:
                await self.sync()
                self.failures = 0
            except ChainError as error:
                # A node can show a new block a moment before its logs.
                self.failures += 1
                level = logging.WARNING if self.failures > 1 else logging.DEBUG
                log.log(level, "%s; trying again", error)
                await asyncio.sleep(1 if self.failures > 1 else quickest)
            if self.ledger.events != events:
                changed_at = time.monotonic()
            pause = min(quickest + (time.monotonic() - changed_at) / 10, 100 * quickest, 4.0)
            await self._rest(pause)

    async def _rest(self, seconds: float) -> None:
        await at_most(seconds, self._poke.wait())

    async def next_change(self) -> None:
        await self._wake_when(lambda: True)

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._wake_when(condition)

    async def until_time(self, time: float) -> None:
        """By the chain's clock, which a block can move."""
        while (left := time - self.now()) > 0:
            await at_most(min(left, 3600), self.until(lambda: self.now() >= time))

    async def _wake_when(self, condition: Callable[[], object]) -> None:
        """Conditions are tried in place: a devnet's thousand peers must not wake at each block."""
        woken = asyncio.Future[None]()
        self._waiters[woken] = condition
        try:
            await woken
        finally:
            del self._waiters[woken]

    def _wake(self) -> None:
        for woken, condition in self._waiters.items():
            try:
                if not woken.done() and condition():
                    woken.set_result(None)
            except Exception as error:
                woken.set_exception(error)

    async def confirmed(self, receipt: TxReceipt) -> None:
        self._poke.set()
        await self.until(lambda: self.block >= receipt["blockNumber"])

    async def catch_up(self, receipt: TxReceipt) -> None:
        """As `confirmed`, where nothing else keeps this indexer running."""
        await self.sync_patiently()
        if self.block < receipt["blockNumber"]:
            await race(self.run(), self.confirmed(receipt))

    async def sync_patiently(self) -> None:
        """A node can show a new block a moment before its logs, and a provider's nodes can lag."""
        for pause in (0.3, 1.5):
            with suppress(LogsLackingError):
                return await self.sync()
            await asyncio.sleep(pause)
        return await self.sync()

    async def sync(self) -> None:
        async with self._turn:
            head = await self.client.block("latest")
            if is_new := head["hash"] != self._head_hash:
                self._head_since = time.monotonic()
                stamped = head["timestamp"]
                # The first head that we see may have been mined long ago.
                now = stamped if self._head_hash else max(stamped, time.time())
                self._clock_offset = now - time.monotonic()
            depth = self.confirmations * (time.monotonic() < self._head_since + QUIET_SECONDS)
            number = max(head["number"] - depth, self.locator.block)
            if is_new or number > self.block:
                target = head if number == head["number"] else await self.client.block(number)
                # A node that is behind us is waited for; only a different hash means a reorg.
                if number >= self.block and target["hash"] != self.block_hash:
                    await self._advance(number, target)
                self._head_hash = head["hash"]
                self._wake()
            self._synced_at = time.monotonic()

    async def _advance(self, number: int, target: BlockData) -> None:
        fresh = not self.block_hash
        if not fresh and target["parentHash"] != self.block_hash:
            fresh = (await self.client.block(self.block))["hash"] != self.block_hash
            if fresh:
                log.warning("block %d was reorganised away; reading the events again", self.block)
        first, known = (self.locator.block, 0) if fresh else (self.block + 1, self.ledger.events)
        clock = await self.contract.read("clock", block=number)
        events = await self._events(first, number, clock.events - known)
        if events and (await self.client.block(number))["hash"] != target["hash"]:
            await self._advance(number, await self.client.block(number))
            return
        if fresh:
            self.ledger = open_ledger(self.client.chain_id, self.locator.address, events.pop(0))
        for event in events:
            self.ledger.apply(event)
        self.ledger.block = number
        self.block_hash = target["hash"]
        self._last_progress = clock.lastProgress

    async def _events(self, first: int, last: int, expected: int) -> list[Event]:
        """Ask in ever smaller ranges until the logs add up to the contract's own count."""
        span = self._span
        while expected:
            span = min(span, last - first + 1)
            try:
                logs: dict[tuple[int, int], LogReceipt] = {}
                for start in range(first, last + 1, span):
                    end, address = min(start + span - 1, last), self.contract.address
                    page = await self.client.eth.get_logs(
                        {"fromBlock": start, "toBlock": end, "address": address}
                    )
                    logs |= {(entry["blockNumber"], entry["logIndex"]): entry for entry in page}
                    if len(logs) == expected:
                        self._span = min(2 * self._span, MAX_LOG_SPAN)
                        return [_decode(logs[place]) for place in sorted(logs)]
                problem = f"it gave {len(logs)} of the {expected} events that the contract counts"
            except (RefusedError, UnreachableError) as error:  # A range can also time out.
                problem = str(error)
            if span == 1:
                self._span = MAX_LOG_SPAN
                raise LogsLackingError(
                    f"{self.client.name} does not serve all logs of blocks {first} to {last} "
                    f"({problem}); use a node that keeps them"
                )
            span = self._span = max(span // 4, 1)
        return []


def _decode(entry: LogReceipt) -> Event:
    name, fields = decode_event(entry["topics"][0], entry["data"])
    place = (entry["blockNumber"], entry["transactionIndex"], entry["transactionHash"].to_0x_hex())
    return Event(name, fields, *place)
