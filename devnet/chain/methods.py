"""The JSON-RPC methods that fedledger, web3 and cast need."""

import asyncio
from typing import Any

from cachetools import LRUCache

from devnet.chain.database import Json
from devnet.chain.encoding import from_hex, to_hex
from devnet.chain.evm import CHAIN_ID, Evm, Rejection

TIP = 10**6
GATHER_SECONDS = 0.002
"""Transactions that follow each other this closely share a block."""


class Methods:
    """Each public method is one of the RPC, under its own name."""

    def __init__(self, evm: Evm) -> None:
        self._evm, self._select = evm, evm.database.select
        self._calls: LRUCache[object, str] = LRUCache(64)

    def web3_clientVersion(self) -> str:
        return "fedledger-devnet"

    def net_version(self) -> str:
        return str(CHAIN_ID)

    def eth_chainId(self) -> str:
        return hex(CHAIN_ID)

    def eth_accounts(self) -> list[str]:
        return []

    def eth_blockNumber(self) -> str:
        return hex(self._evm.head.block_number)

    def eth_gasPrice(self) -> str:
        return hex(self._evm.next_base_fee + TIP)

    def eth_maxPriorityFeePerGas(self) -> str:
        return hex(TIP)

    def eth_feeHistory(self, count: str | int, newest: str, percentiles: Any = None) -> Json:
        last = self._existing(newest)
        first = max(last + 1 - min(count if isinstance(count, int) else int(count, 16), 1024), 0)
        blocks = self._select(
            "SELECT json FROM blocks WHERE number BETWEEN ? AND ?", first, last + 1
        )
        fees = [block["baseFeePerGas"] for block in blocks] + [hex(self._evm.next_base_fee)]
        blocks = blocks[: last + 1 - first]
        return {
            "oldestBlock": hex(first),
            "baseFeePerGas": fees[: len(blocks) + 1],
            "gasUsedRatio": [int(b["gasUsed"], 16) / int(b["gasLimit"], 16) for b in blocks],
            "reward": [[hex(TIP)] * len(percentiles or ()) for _ in blocks],
        }

    def eth_getBalance(self, address: str, tag: str = "latest") -> str:
        return hex(self._evm.backend.get_balance(from_hex(address), self._existing(tag)))

    def eth_getCode(self, address: str, tag: str = "latest") -> str:
        return to_hex(self._evm.backend.get_code(from_hex(address), self._existing(tag)))

    def eth_getStorageAt(self, address: str, slot: str, tag: str = "latest") -> str:
        word = self._evm.backend.get_storage(from_hex(address), int(slot, 16), self._existing(tag))
        return to_hex(word.to_bytes(32))

    def eth_getTransactionCount(self, address: str, tag: str = "latest") -> str:
        if tag == "pending":
            return hex(self._evm.next_nonce(from_hex(address)))
        return hex(self._evm.nonce(from_hex(address), self._existing(tag)))

    def eth_getBlockByNumber(self, tag: str, full: bool = False) -> Json | None:
        return self._block(full, "SELECT json FROM blocks WHERE number = ?", self._number(tag))

    def eth_getBlockByHash(self, digest: str, full: bool = False) -> Json | None:
        return self._block(full, "SELECT json FROM blocks WHERE hash = ?", digest.lower())

    def eth_getTransactionByHash(self, digest: str) -> Json | None:
        return self._one("SELECT json FROM transactions WHERE hash = ?", digest.lower())

    def eth_getRawTransactionByHash(self, digest: str) -> str | None:
        if (found := self.eth_getTransactionByHash(digest)) is None:
            return None
        place = (int(found[name], 16) for name in ("blockNumber", "transactionIndex"))
        return to_hex(self._evm.raw_transaction(*place))

    def eth_getTransactionReceipt(self, digest: str) -> Json | None:
        return self._one("SELECT receipt FROM transactions WHERE hash = ?", digest.lower())

    def eth_getBlockReceipts(self, tag: str) -> list[Json]:
        return self._receipts(self._number(tag), self._number(tag))

    def eth_getLogs(self, query: Json) -> list[Json]:
        if query.get("blockHash"):
            block = self.eth_getBlockByHash(query["blockHash"])
            if block is None:
                raise Rejection("unknown block")
            query = query | {"fromBlock": block["number"], "toBlock": block["number"]}
        span = (self._number(query.get(end) or "latest") for end in ("fromBlock", "toBlock"))
        wanted = [_any_of(query.get("address")), *map(_any_of, query.get("topics") or ())]
        return [
            log
            for receipt in self._receipts(*span)
            for log in receipt["logs"]
            if len(wanted) <= len(log["topics"]) + 1
            and all(
                not options or value in options
                for options, value in zip(wanted, (log["address"], *log["topics"]), strict=False)
            )
        ]

    def eth_call(self, call: Json, tag: str = "latest") -> str:
        question = (self._existing(tag), *sorted(map(str, call.items())))
        if question not in self._calls:
            self._calls[question] = to_hex(self._evm.call(call, self._existing(tag))[0])
        return self._calls[question]

    def eth_estimateGas(self, call: Json, tag: str = "latest") -> str:
        """One run, with room for the 63/64 rule and SSTORE's sentry, instead of a search."""
        _, used = self._evm.call(call, self._existing(tag))
        return hex(used if used == 21_000 else used * 21 // 20 + 2300)

    async def eth_sendRawTransaction(self, raw: str) -> str:
        digest = self._evm.accept(from_hex(raw))
        evm, head, seen = self._evm, self._evm.head, 0
        while evm.head is head and seen < len(evm.pending):
            seen = len(evm.pending)
            await asyncio.sleep(GATHER_SECONDS)
        if evm.head is head and evm.pending:
            evm.mine()
        return to_hex(digest)

    def evm_increaseTime(self, seconds: int | str) -> int:
        self._evm.clock_shift += max(seconds if isinstance(seconds, int) else int(seconds, 16), 0)
        return self._evm.clock_shift

    def evm_mine(self) -> str:
        self._evm.mine()
        return "0x0"

    def _number(self, tag: str) -> int:
        if tag in ("latest", "pending", "safe", "finalized"):
            return int(self._evm.head.block_number)
        return 0 if tag == "earliest" else min(int(tag, 16), 2**62)

    def _existing(self, tag: str) -> int:
        if not 0 <= (number := self._number(tag)) <= self._evm.head.block_number:
            raise Rejection("header not found")
        return number

    def _one(self, query: str, value: object) -> Json | None:
        return next(iter(self._select(query, value)), None)

    def _block(self, full: bool, query: str, value: object) -> Json | None:
        block = self._one(query, value)
        if block and full:
            block["transactions"] = list(map(self.eth_getTransactionByHash, block["transactions"]))
        return block

    def _receipts(self, first: int, last: int) -> list[Json]:
        query = "SELECT receipt FROM transactions WHERE block BETWEEN ? AND ? ORDER BY block, rowid"
        return self._select(query, first, last)


def _any_of(wanted: str | list[str] | None) -> set[str]:
    return {one.lower() for one in ([wanted] if isinstance(wanted, str) else wanted or ())}
