"""Blocks, transactions and receipts in the JSON of the Ethereum RPC specification.

eth-tester's serialisers give the fields. Where they depart from the specification, they are
corrected here.
"""

import itertools
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from eth_tester.backends.pyevm import serializers
from pydantic.alias_generators import to_camel

from devnet.chain.database import Json

_camel = cache(to_camel)


def to_hex(value: int | bytes) -> str:
    return hex(value) if isinstance(value, int) else "0x" + value.hex()


def from_hex(text: str) -> bytes:
    return bytes.fromhex(text.removeprefix("0x"))


def encode_block(block: Any) -> Json:
    fields = serializers.serialize_block(block, full_transaction=False, is_pending=False)
    fields["miner"] = fields.pop("coinbase")
    # With eth-tester's padded extra data, the header would not hash to the block's hash.
    exact = {"extra_data": block.header.extra_data, "logs_bloom": block.header.bloom.to_bytes(256)}
    return _encoded(fields | exact)


def encode_transactions(block: Any, receipts: Sequence[Any]) -> list[tuple[Json, Json]]:
    """Each with its receipt. Logs are numbered through the block, not within each transaction."""
    encoded, log_numbers = [], itertools.count()
    for index, tx in enumerate(block.transactions):
        fields = serializers.serialize_transaction(block, tx, index, False)
        fields |= {"input": fields.pop("data"), "to": tx.to or None, "chain_id": tx.chain_id}
        if tx.type_id:
            fields["access_list"] = [
                {"address": address, "storage_keys": [key.to_bytes(32) for key in keys]}
                for address, keys in tx.access_list
            ]
        receipt = serializers.serialize_transaction_receipt(block, receipts, tx, index, False, None)
        receipt |= {"to": fields["to"], "logs_bloom": receipts[index].bloom.to_bytes(256)}
        del receipt["state_root"]
        for log in receipt["logs"]:
            del log["type"]
            log |= {"log_index": next(log_numbers), "removed": False}
        encoded.append((_encoded(fields), _encoded(receipt)))
    return encoded


def _encoded(fields: Mapping[str, Any]) -> Json:
    return {_camel(name): _value(value) for name, value in fields.items()}


def _value(value: Any) -> Any:
    match value:
        case None | bool():
            return value
        case int() | bytes():
            return to_hex(value)
        case dict():
            return _encoded(value)
    return list(map(_value, value))
