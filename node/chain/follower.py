"""Keeps a ledger in step with the chain, through reorgs and providers that cut logs short."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, Self

from node.chain.abi import federation_abi, is_federation_code, token_abi
from node.chain.contract import Contract, round_gas
from node.chain.ledger import Ledger
from node.chain.records import Event, Phase
from node.chain.rpc import RefusedError, Rpc, unhex
from node.concurrency import at_most
from node.errors import ChainError, UnreachableError
from node.home import Locator
from p2p.http import is_loopback

log = logging.getLogger(__name__)

MAX_LOG_SPAN = 100_000
BUSY_SECONDS = 1.0
BATCH_SECONDS = 0.4


class Follower:
    ledger: Ledger

    def __init__(self, rpc: Rpc, locator: Locator) -> None:
        if rpc.chain_id != locator.chain_id:
            raise ChainError(
                f"{rpc.name} serves chain {rpc.chain_id}, but the federation is on chain "
                f"{locator.chain_id}; correct --rpc"
            )
        self.rpc, self.locator, self.confirmations = rpc, locator, locator.confirmations
        self.contract = Contract(rpc, federation_abi(), locator.address)
        self.block_hash = ""
        self._last_progress = 0
        self.synced_at = time.monotonic()
        self._head_hash, self._clock_offset = "", 0.0
        self._span = MAX_LOG_SPAN
        self._turn = asyncio.Lock()
        self._waiters: dict[asyncio.Future[None], Callable[[], object]] = {}
        self._poke, self._free, self._jobs = asyncio.Event(), asyncio.Event(), 0
        self._free.set()

    @classmethod
    async def start(cls, rpc: Rpc, locator: Locator) -> Self:
        follower = cls(rpc, locator)
        await follower.sync()
        return follower

    @property
    def block(self) -> int:
        """The last one read."""
        return self.ledger.block if self.block_hash else self.locator.block - 1

    @property
    def token(self) -> Contract:
        return Contract(self.rpc, token_abi(), self.ledger.token)

    @property
    def gas_limit(self) -> int:
        ledger = self.ledger
        sitting = len(ledger.round.committee) if ledger.attempts else 0
        members, seats = len(ledger.members), max(sitting, ledger.rules["committee"])
        return round_gas(members, min(ledger.trainers or members, members), seats)

    async def is_genuine(self) -> bool:
        """Whether the contract was made by fedledger's creation code, and not by a look-alike."""
        created = self.ledger.created
        block = await self.rpc.block(created.block, transactions=True)
        transaction = block["transactions"][created.position]
        return not transaction.get("to") and is_federation_code(unhex(transaction["input"]))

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
        quickest = quickest if is_loopback(self.rpc.url.host) else 0.25
        changed_at, failures = time.monotonic(), 0
        while True:
            events = self.ledger.events
            self._poke.clear()
            try:
                await self.sync()
                failures = 0
            except ChainError as error:
                # A node can show a new block a moment before its logs.
                log.log(logging.WARNING if failures else logging.DEBUG, "%s; trying again", error)
                await asyncio.sleep(1 if failures else quickest)
                failures += 1
            if self.ledger.events != events:
                changed_at = time.monotonic()
            pause = min(quickest + (time.monotonic() - changed_at) / 10, 100 * quickest, 4.0)
            await at_most(pause, self._poke.wait())
            await at_most(BUSY_SECONDS, self._free.wait())

    @asynccontextmanager
    async def busy(self) -> AsyncIterator[None]:
        """The phase waits for work in this process, so news is unlikely and need not be fresh.

        Peers that share the process leave together, so that their transactions share a block.
        """
        self._jobs += 1
        self._free.clear()
        try:
            yield
        finally:
            self._jobs -= 1
            if not self._jobs:
                self._free.set()
        await at_most(BATCH_SECONDS - time.monotonic() % BATCH_SECONDS, self._free.wait())

    async def next_change(self) -> None:
        await self._wake_when(lambda: True)

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._wake_when(condition)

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

    async def confirmed(self, receipt: dict[str, Any]) -> None:
        self._poke.set()
        await self.until(lambda: self.block >= int(receipt["blockNumber"], 16))

    async def sync(self) -> None:
        async with self._turn:
            head = await self.rpc.block("latest")
            if head["hash"] != self._head_hash:
                stamped = int(head["timestamp"], 16)
                # The first head that we see may have been mined long ago.
                now = stamped if self._head_hash else max(stamped, time.time())
                self._clock_offset = now - time.monotonic()
                number = max(int(head["number"], 16) - self.confirmations, self.locator.block)
                same = number == int(head["number"], 16)
                target = head if same else await self.rpc.block(number)
                # A node that is behind us is waited for; only a different hash means a reorg.
                if number >= self.block and target["hash"] != self.block_hash:
                    await self._advance(number, target)
                self._head_hash = head["hash"]
                self._wake()
            self.synced_at = time.monotonic()

    async def _advance(self, number: int, target: dict[str, Any]) -> None:
        fresh = not self.block_hash
        if not fresh and target["parentHash"] != self.block_hash:
            fresh = (await self.rpc.block(self.block))["hash"] != self.block_hash
            if fresh:
                log.warning("block %d was reorganised away; reading the events again", self.block)
        first, known = (self.locator.block, 0) if fresh else (self.block + 1, self.ledger.events)
        clock = await self.contract.read("clock", block=number)
        events = await self._events(first, number, clock["events"] - known)
        if events and (await self.rpc.block(number))["hash"] != target["hash"]:
            await self._advance(number, await self.rpc.block(number))
            return
        if fresh:
            self.ledger = Ledger(self.rpc.chain_id, self.locator.address, events.pop(0))
        for event in events:
            self.ledger.apply(event)
        self.ledger.block = number
        self.block_hash = target["hash"]
        self._last_progress = clock["lastProgress"]

    async def _events(self, first: int, last: int, expected: int) -> list[Event]:
        """Ask in ever smaller ranges until the logs add up to the contract's own count."""
        span = self._span
        while expected:
            span = min(span, last - first + 1)
            try:
                logs = {}
                for start in range(first, last + 1, span):
                    query = {"fromBlock": hex(start), "toBlock": hex(min(start + span - 1, last))}
                    page = await self.rpc("eth_getLogs", query | {"address": self.contract.address})
                    for entry in page:
                        logs[int(entry["blockNumber"], 16), int(entry["logIndex"], 16)] = entry
                    if len(logs) == expected:
                        self._span = min(2 * self._span, MAX_LOG_SPAN)
                        return [_decode(logs[place]) for place in sorted(logs)]
                problem = f"it gave {len(logs)} of the {expected} events that the contract counts"
            except (RefusedError, UnreachableError) as error:
                problem = str(error)
            if span == 1:
                self._span = MAX_LOG_SPAN
                raise ChainError(
                    f"{self.rpc.name} does not serve all logs of blocks {first} to {last} "
                    f"({problem}); use a node that keeps them"
                )
            span = self._span = max(span // 4, 1)
        return []


def _decode(entry: dict[str, Any]) -> Event:
    name, fields = federation_abi().decode_event(unhex(entry["topics"][0]), unhex(entry["data"]))
    block, position = int(entry["blockNumber"], 16), int(entry["transactionIndex"], 16)
    return Event(name, fields, block, position, entry["transactionHash"])
