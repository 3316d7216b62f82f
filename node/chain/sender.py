"""One key's transactions, one at a time, each pushed until it is mined."""

import asyncio
import re
import time
from contextlib import suppress
from typing import Any

from cachetools import TTLCache
from eth_account import Account
from hexbytes import HexBytes
from web3.exceptions import TransactionNotFound
from web3.types import TxParams, TxReceipt

from node.chain.client import Client
from node.errors import ChainError, RefusedError
from node.identity.keys import Key

BUMP_SECONDS = 45.0
MAX_BUMPS = 8
"""Each raises the fees by a quarter, so a transaction never offers above six times the market."""
LAG_SECONDS = 10.0
"""By which a provider's latest block may trail its receipts, as behind a load balancer."""
_HARMLESS = re.compile(r"\bknown|already|underpriced|nonce|base ?fee|replacement|revert")
"""Hardhat refuses a transaction that reverts, although it has mined it."""

_recent_fees: TTLCache[Client, dict[str, int]] = TTLCache(8, ttl=1)


class OutOfGasError(ChainError):
    """The account cannot pay for the transaction."""


class Sender:
    def __init__(self, client: Client, key: Key, bump_seconds: float = BUMP_SECONDS) -> None:
        key.check_chain(client.is_development)
        self.client, self.address = client, key.address
        self._key = key.private_key
        self._bump_seconds = bump_seconds
        self._turn = asyncio.Lock()
        self._next_nonce: TTLCache[str, int] = TTLCache(1, ttl=LAG_SECONDS)
        self._pushing: set[asyncio.Task[Any]] = set()

    async def send(self, call: TxParams, gas: int) -> TxReceipt:
        """Returns the receipt. Once signed, a transaction is seen through even if the caller is
        cancelled: its nonce would otherwise block the next."""
        await self._turn.acquire()
        task = asyncio.create_task(
            self._push({**call, "gas": gas, "chainId": self.client.chain_id})
        )
        self._pushing.add(task)
        task.add_done_callback(self._release)
        await asyncio.wait([task])
        return task.result()

    def abandon(self) -> None:
        for task in self._pushing:
            task.cancel()

    async def market_fees(self) -> dict[str, int]:
        if (fees := _recent_fees.get(self.client)) is None:
            fees = _recent_fees[self.client] = await self._ask_fees()
        return fees

    async def _ask_fees(self) -> dict[str, int]:
        head, price = await asyncio.gather(self.client.block("latest"), self.client.eth.gas_price)
        if head.get("baseFeePerGas") is None:
            return {"gasPrice": price}
        base = head["baseFeePerGas"]
        tip = max(price - base, 0)
        return {"maxFeePerGas": 2 * base + tip, "maxPriorityFeePerGas": tip}

    def _release(self, task: asyncio.Task[Any]) -> None:
        self._pushing.discard(task)
        self._turn.release()
        if not task.cancelled():
            task.exception()  # A caller that has gone no longer cares.

    async def _push(self, fields: dict[str, Any]) -> TxReceipt:
        # The mined count, not the pending one: whatever an earlier process left is replaced.
        nonce, fees = await asyncio.gather(self._mined(), self.market_fees())
        if nonce < (expected := self._next_nonce.get(self.address, 0)):
            nonce = await self._caught_up(expected)
        hashes: list[HexBytes] = []
        while True:
            signed = Account.sign_transaction({**fields, **fees, "nonce": nonce}, self._key)
            if signed.hash not in hashes:
                hashes.append(signed.hash)
            await self._broadcast(signed.raw_transaction, first=len(hashes) == 1)
            if receipt := await self._await_receipt(hashes, nonce):
                await self._caught_up(nonce + 1)  # The caller will read what it has changed.
                self._next_nonce[self.address] = nonce + 1
                return receipt
            market = await self.market_fees()
            limit = {name: int(fee * 1.25**MAX_BUMPS) for name, fee in market.items()}
            bumped = {name: max(fee * 5 // 4 + 1, market[name]) for name, fee in fees.items()}
            if max(bumped.values()) <= max(limit.values()):
                fees = bumped

    async def _broadcast(self, raw: bytes, first: bool) -> None:
        try:
            await self.client.eth.send_raw_transaction(raw)
        except RefusedError as error:
            reason = str(error).lower()
            if not first or _HARMLESS.search(reason):
                return
            if "insufficient funds" in reason or "balance" in reason:
                raise out_of_gas(self.address, self.client.chain_id) from None
            raise

    async def _await_receipt(self, hashes: list[HexBytes], nonce: int) -> TxReceipt | None:
        started, displaced = time.monotonic(), 0
        while True:
            for sent in hashes:
                with suppress(TransactionNotFound, RefusedError):  # Geth refuses while it indexes.
                    return await self.client.eth.get_transaction_receipt(sent)
            # Not at once: nodes behind a load balancer can disagree for a moment.
            mined = await self._mined()
            displaced = displaced + 1 if mined != nonce else 0
            waited = time.monotonic() - started
            if displaced > 5 and (mined > nonce or waited > LAG_SECONDS):
                cause = "another transaction took" if mined > nonce else "a reorg left a gap before"
                raise ChainError(f"{cause} nonce {nonce} of {self.address}")
            if waited > self._bump_seconds and not displaced:
                return None
            await asyncio.sleep(min(0.02 + waited / 4, 2.0))

    async def _caught_up(self, count: int) -> int:
        """The number of mined transactions. If it stays below `count`, there was a reorg."""
        give_up = time.monotonic() + LAG_SECONDS
        while (mined := await self._mined()) < count and time.monotonic() < give_up:
            await asyncio.sleep(0.2)
        return mined

    async def _mined(self) -> int:
        return await self.client.eth.get_transaction_count(self.address)


def out_of_gas(address: str, chain_id: int) -> OutOfGasError:
    return OutOfGasError(
        f"{address} has too little of chain {chain_id}'s coin to pay for gas; "
        "send it some, or ask the owner to (`fedledger admit --fund`)"
    )
