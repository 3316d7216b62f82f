"""The chain itself: takes transactions, mines them and runs calls."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from eth.chains.base import MiningChain
from eth.constants import CREATE_CONTRACT_ADDRESS
from eth.db.atomic import AtomicDB
from eth.vm.forks.prague import PragueVM
from eth.vm.spoof import SpoofTransaction
from eth_typing import Address, BlockNumber
from eth_utils.exceptions import ValidationError

from devnet.chain.database import Database, Json
from devnet.chain.encoding import encode_block, encode_transactions
from node.chain.contract import MAX_TRANSACTION_GAS
from node.chain.rpc import unhex

CHAIN_ID = 31337
BLOCK_GAS = 500_000_000
BALANCE = 10**24


class Rejection(Exception):  # noqa: N818
    """Becomes a JSON-RPC error."""

    def __init__(self, message: str, code: int = -32000, data: str | None = None) -> None:
        super().__init__(message)
        self.error = {"code": code, "message": message} | ({"data": data} if data else {})


class _Vm(PragueVM):
    @classmethod
    def validate_header(cls, header: Any, parent_header: Any) -> None:
        """Blocks may share a second, as on rollups; otherwise the clock would outrun deadlines."""
        cls.validate_gas(header, parent_header)


class _Chain(MiningChain):
    chain_id = CHAIN_ID
    vm_configuration = ((BlockNumber(0), _Vm),)

    def create_header_from_parent(self, parent_header: Any, **fields: Any) -> Any:
        """py-evm would otherwise let the gas limit sink while blocks are small."""
        return super().create_header_from_parent(parent_header, **fields | {"gas_limit": BLOCK_GAS})


class Evm:
    def __init__(self, path: Path, funded: Sequence[str] = (), writable: bool = True) -> None:
        self.database, self.writable = Database(path, writable), writable
        if self.database.is_new:
            account: Any = {"balance": BALANCE, "nonce": 0, "code": b"", "storage": {}}
            genesis: dict[str, Any] = {
                "gas_limit": BLOCK_GAS,
                "timestamp": int(time.time()),
                "difficulty": 0,
                "nonce": bytes(8),
            }
            state = {Address(unhex(address)): account for address in funded}
            self._chain: Any = _Chain.from_genesis(AtomicDB(self.database), genesis, state)
            first = self._chain.get_canonical_block_by_number(BlockNumber(0))
            self.database.commit_block(encode_block(first), [])
        else:
            self._chain = _Chain(AtomicDB(self.database))
        self.head = self._chain.get_canonical_head()
        self.clock_shift = max(0, self.head.timestamp - int(time.time()))
        self.pending: list[Any] = []
        self._head_state: Any = None

    def state(self, number: int) -> Any:
        """For reading only."""
        if number != self.head.block_number:
            return self._vm(number).state
        if self._head_state is None:
            self._head_state = self._vm(number).state
        return self._head_state

    def raw_transaction(self, number: int, index: int) -> bytes:
        return bytes(self._chain.get_canonical_transaction_by_index(number, index).encode())

    def next_nonce(self, sender: bytes) -> int:
        waiting = sum(tx.sender == sender for tx in self.pending)
        return int(self.state(self.head.block_number).get_nonce(sender)) + waiting

    def accept(self, raw: bytes) -> bytes:
        """Check all that mining would, since one bad transaction would spoil its whole block."""
        if not self.writable:
            raise Rejection("this copy of the chain is read-only")
        try:
            tx = _Vm.get_transaction_builder().decode(raw)
            tx.validate()
            sender = tx.sender
        except Exception as error:
            raise Rejection(f"invalid transaction: {error}") from None
        owed = sum(
            t.gas * t.max_fee_per_gas + t.value for t in (*self.pending, tx) if t.sender == sender
        )
        nonce = self.next_nonce(sender)
        for failed, message in (
            ((tx.type_id or 0) > 2, "transaction type not supported"),
            (tx.chain_id != CHAIN_ID, "invalid chain id"),
            (tx.nonce != nonce, f"nonce too {'low' if tx.nonce < nonce else 'high'}"),
            (tx.gas > MAX_TRANSACTION_GAS, "transaction gas limit too high"),
            (tx.gas < max(tx.intrinsic_gas, _floor_gas(tx.data)), "intrinsic gas too low"),
            (tx.max_fee_per_gas < self.next_base_fee, "max fee per gas less than block base fee"),
            (tx.max_fee_per_gas < tx.max_priority_fee_per_gas, "tip higher than max fee per gas"),
            (owed > self.state(self.head.block_number).get_balance(sender), "insufficient funds"),
        ):
            if failed:
                raise Rejection(message)
        if sum(t.gas for t in self.pending) + tx.gas > BLOCK_GAS // 2:
            self.mine()
        self.pending.append(tx)
        return bytes(tx.hash)

    @property
    def next_base_fee(self) -> int:
        return int(self._chain.header.base_fee_per_gas)

    def mine(self) -> None:
        transactions, self.pending = self.pending, []
        self._chain.set_header_timestamp(self._now())
        try:
            result, receipts, _ = self._chain.mine_all(transactions, coinbase=self.head.coinbase)
        except ValidationError as error:
            self.database.roll_back()
            raise Rejection(f"cannot mine: {error}") from None
        block = result.imported_block
        self.database.commit_block(encode_block(block), encode_transactions(block, receipts))
        self.head, self._head_state = block.header, None

    def call(self, call: Json, number: int) -> tuple[bytes, int]:
        """The output, and the gas used before refunds."""
        sender = unhex(call.get("from") or "00" * 20)
        vm = self._vm(number)
        data = unhex(call.get("input") or call.get("data") or "")
        unsigned = vm.create_unsigned_transaction(
            nonce=vm.state.get_nonce(sender),
            gas_price=0,
            gas=min(int(call.get("gas") or hex(MAX_TRANSACTION_GAS), 16), MAX_TRANSACTION_GAS),
            to=unhex(call["to"]) if call.get("to") else CREATE_CONTRACT_ADDRESS,
            value=int(call.get("value") or "0", 16),
            data=data,
        )
        computation = vm.state.apply_transaction(SpoofTransaction(unsigned, from_=sender))
        if computation.is_error:
            raise Rejection("execution reverted", 3, "0x" + computation.output.hex())
        used = unsigned.gas - computation.get_gas_remaining()
        return bytes(computation.output), max(used, _floor_gas(data))

    def _vm(self, number: int) -> Any:
        """On the state after that block, with gas for free."""
        if number == self.head.block_number:
            header = self.head.copy(timestamp=self._now())
        else:
            header = self._chain.get_canonical_block_header_by_number(number)
        return self._chain.get_vm(header.copy(base_fee_per_gas=0))

    def _now(self) -> int:
        return max(int(self.head.timestamp), int(time.time()) + self.clock_shift)


def _floor_gas(data: bytes) -> int:
    """EIP-7623."""
    return 21_000 + 10 * (4 * len(data) - 3 * data.count(0))
