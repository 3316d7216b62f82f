"""eth-tester's chain on disk, with a transaction pool in front of it.

eth-tester mines each transaction in a block of its own, a second after the last, and takes any
chain id. So this class checks and gathers transactions itself, and keeps the clock.
"""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from eth.constants import CREATE_CONTRACT_ADDRESS
from eth.db.atomic import AtomicDB
from eth.vm.forks.prague import PragueVM
from eth.vm.spoof import SpoofTransaction
from eth_tester import PyEVMBackend
from eth_tester.backends.pyevm.main import get_default_account_state
from eth_utils.exceptions import ValidationError

from devnet.chain.database import Database, Json
from devnet.chain.encoding import encode_block, encode_transactions, from_hex
from node.chain.limits import MAX_TRANSACTION_GAS

CHAIN_ID = 31337
BLOCK_GAS = 500_000_000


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


def _open_backend(database: Database, funded: Sequence[str]) -> Any:
    """eth-tester starts its chain in memory, so the same kind is opened again on `database`."""
    genesis = PyEVMBackend.generate_genesis_params({"gas_limit": BLOCK_GAS})
    account = get_default_account_state()
    backend = PyEVMBackend(genesis, {bytes(20): account}, ((0, _Vm),))
    kind = type(backend.chain).configure("DevnetChain", chain_id=CHAIN_ID)
    if database.is_new:
        state = dict.fromkeys(map(from_hex, funded), account)
        backend.chain = kind.from_genesis(AtomicDB(database), genesis, state)
        database.commit_block(encode_block(backend.chain.get_canonical_block_by_number(0)), [])
    else:
        backend.chain = kind(AtomicDB(database))
    return backend


class Evm:
    def __init__(self, path: Path, funded: Sequence[str] = (), writable: bool = True) -> None:
        self.database, self.writable = Database(path, writable), writable
        self.backend = _open_backend(self.database, funded)
        self._chain = self.backend.chain
        self.head = self._chain.get_canonical_head()
        self.clock_shift = max(0, self.head.timestamp - int(time.time()))
        self.pending: list[Any] = []
        self._head_state: Any = None

    @property
    def _state(self) -> Any:
        """Of the head, for reading only. The backend would decode the whole block each time."""
        if self._head_state is None:
            self._head_state = self._vm(self.head.block_number).state
        return self._head_state

    def nonce(self, sender: bytes, number: int) -> int:
        is_head = number == self.head.block_number
        return int(
            self._state.get_nonce(sender) if is_head else self.backend.get_nonce(sender, number)
        )

    def raw_transaction(self, number: int, index: int) -> bytes:
        return bytes(self._chain.get_canonical_transaction_by_index(number, index).encode())

    def next_nonce(self, sender: bytes) -> int:
        waiting = sum(tx.sender == sender for tx in self.pending)
        return int(self._state.get_nonce(sender)) + waiting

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
            (owed > self._state.get_balance(sender), "insufficient funds"),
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
        sender = from_hex(call.get("from") or "00" * 20)
        vm = self._vm(number)
        data = from_hex(call.get("input") or call.get("data") or "")
        unsigned = vm.create_unsigned_transaction(
            nonce=vm.state.get_nonce(sender),
            gas_price=0,
            gas=min(int(call.get("gas") or hex(MAX_TRANSACTION_GAS), 16), MAX_TRANSACTION_GAS),
            to=from_hex(call["to"]) if call.get("to") else CREATE_CONTRACT_ADDRESS,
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
