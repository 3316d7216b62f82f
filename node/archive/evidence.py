"""Ethereum blocks in their consensus encoding, from which events can be proved with no node.

Each header names its parent's hash, so the last one's hash vouches for them all. A header's
bloom filter shows whether the block may hold events of the federation, so none can be left out.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated, Self

import msgspec
import rlp
from eth_bloom.bloom import BloomFilter
from eth_utils.crypto import keccak
from trie.hexary import HexaryTrie

from node.archive.encoding import (
    HEADER,
    TRANSACTIONS,
    header_of,
    open_envelope,
    receipt_of,
    transaction_of,
)
from node.chain.artifacts import decode_event
from node.chain.client import Client
from node.chain.records import Event
from node.errors import ChainError
from p2p.errors import MalformedError

_Items = Annotated[list[bytes], msgspec.Meta(max_length=50_000)]


class Block(msgspec.Struct, array_like=True, frozen=True):
    header: bytes
    receipts: _Items
    transactions: _Items

    @classmethod
    async def fetch(cls, client: Client, number: int, contract: bytes, transactions: bool) -> Self:
        found = await client.request("eth_getBlockByNumber", hex(number), transactions)
        if (header := found and header_of(found)) is None:
            raise ChainError(
                f"block {number} does not hash as an Ethereum block does, so this chain cannot "
                "be archived; keep a node of it, and audit with --rpc"
            )
        if contract not in BloomFilter(int(found["logsBloom"], 16)):
            return cls(header, [], [])
        raw = [
            transaction_of(one) or bytes(await client.eth.get_raw_transaction(one["hash"]))
            for one in (found["transactions"] if transactions else ())
        ]
        return cls(header, list(map(receipt_of, await client.receipts(number))), raw)

    @property
    def hash(self) -> bytes:
        return keccak(self.header)

    def events(self, number: int, parent: bytes | None, contract: bytes) -> Iterator[Event]:
        """The contract's, once the block is shown to be whole and to follow `parent`."""
        header = dict(zip(HEADER, rlp.decode(self.header), strict=False))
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
            for address, topics, data in open_envelope(receipt)[1][3]:
                if address == contract:
                    name, fields = decode_event(topics[0], data)
                    yield Event(name, fields, number, position, digest)

    def creation_code(self, position: int) -> bytes:
        """Empty unless that transaction deploys a contract."""
        kind, values = open_envelope(self.transactions[position])
        fields = dict(zip(TRANSACTIONS[kind], values, strict=True))
        return b"" if fields["to"] else bytes(fields["input"])


def _root(items: Sequence[bytes]) -> bytes:
    tree = HexaryTrie({})
    for index, item in enumerate(items):
        tree[rlp.encode(index)] = item
    return bytes(tree.root_hash)
