"""Ethereum blocks in their consensus encoding, from which events can be proved with no node.

Each header names its parent's hash, so the last one's hash vouches for them all. A header's
bloom filter shows whether the block may hold events of the federation, so none can be left out.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Self

import msgspec
import rlp
from eth_bloom.bloom import BloomFilter
from eth_utils.crypto import keccak
from hexbytes import HexBytes
from trie.hexary import HexaryTrie
from web3.types import TxReceipt

from node.chain.artifacts import decode_event
from node.chain.client import Client
from node.chain.records import Event
from node.errors import ChainError
from p2p.errors import MalformedError

_HEADER = (
    *("parentHash", "sha3Uncles", "miner", "stateRoot", "transactionsRoot", "receiptsRoot"),
    *("logsBloom", "difficulty", "number", "gasLimit", "gasUsed", "timestamp", "extraData"),
    *("mixHash", "nonce", "baseFeePerGas", "withdrawalsRoot", "blobGasUsed", "excessBlobGas"),
    *("parentBeaconBlockRoot", "requestsHash"),
)
_CREATION_FIELDS = {0: (3, 5), 1: (4, 6), 2: (5, 7)}
"""By a transaction's type, the places of its recipient and its data."""
_Items = Annotated[list[bytes], msgspec.Meta(max_length=50_000)]


class Block(msgspec.Struct, array_like=True, frozen=True):
    header: bytes
    receipts: _Items
    transactions: _Items

    @classmethod
    async def fetch(cls, client: Client, number: int, contract: bytes, transactions: bool) -> Self:
        found: Any = await client.block(number)
        fields = (found[name] for name in _HEADER if found.get(name) is not None)
        header = rlp.encode([HexBytes(v) if isinstance(v, str) else v for v in fields])
        if keccak(header) != found["hash"]:
            raise ChainError(
                f"block {number} does not hash as an Ethereum block does, so this chain cannot "
                "be archived; keep a node of it, and audit with --rpc"
            )
        if contract not in BloomFilter(int.from_bytes(found["logsBloom"])):
            return cls(header, [], [])
        receipts = await client.eth.get_block_receipts(number)
        wanted = found["transactions"] if transactions else ()
        raw = [bytes(await client.eth.get_raw_transaction(digest)) for digest in wanted]
        return cls(header, list(map(_encode_receipt, receipts)), raw)

    @property
    def hash(self) -> bytes:
        return keccak(self.header)

    def events(self, number: int, parent: bytes | None, contract: bytes) -> Iterator[Event]:
        """The contract's, once the block is shown to be whole and to follow `parent`."""
        header = dict(zip(_HEADER, rlp.decode(self.header), strict=False))
        if (own := int.from_bytes(header["number"])) != number:
            raise MalformedError(f"block {own} stands in its place")
        if parent not in (None, header["parentHash"]):
            raise MalformedError("its header does not follow the one before; either was altered")
        if self.transactions and _root(self.transactions) != header["transactionsRoot"]:
            raise MalformedError("its transactions are not those that its header commits to")
        due = self.receipts or contract in BloomFilter(int.from_bytes(header["logsBloom"]))
        if due and _root(self.receipts) != header["receiptsRoot"]:
            raise MalformedError(
                "its receipts are not those that its header commits to; "
                "an event was altered, added or dropped"
            )
        for position, receipt in enumerate(self.receipts):
            digest = "0x" + keccak(self.transactions[position]).hex() if self.transactions else ""
            for address, topics, data in _open_envelope(receipt)[1][3]:
                if address == contract:
                    name, fields = decode_event(topics[0], data)
                    yield Event(name, fields, number, position, digest)

    def creation_code(self, position: int) -> bytes:
        """Empty unless that transaction deploys a contract."""
        kind, fields = _open_envelope(self.transactions[position])
        recipient, data = _CREATION_FIELDS[kind]
        return b"" if fields[recipient] else bytes(fields[data])


def _encode_receipt(receipt: TxReceipt) -> bytes:
    logs = [[HexBytes(log["address"]), log["topics"], log["data"]] for log in receipt["logs"]]
    outcome = [receipt["status"], receipt["cumulativeGasUsed"], receipt["logsBloom"], logs]
    body: bytes = rlp.encode(outcome)
    return bytes([kind]) + body if (kind := receipt.get("type")) else body


def _open_envelope(data: bytes) -> tuple[int, list[Any]]:
    """EIP-2718: a first byte below 0x80 is a type."""
    return (data[0], rlp.decode(data[1:])) if data[0] < 0x80 else (0, rlp.decode(data))


def _root(items: Sequence[bytes]) -> bytes:
    tree = HexaryTrie({})
    for index, item in enumerate(items):
        tree[rlp.encode(index)] = item
    return bytes(tree.root_hash)
