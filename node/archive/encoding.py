"""From what a node says in JSON to the consensus encodings that its hashes are made of."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import rlp
from eth_utils.crypto import keccak
from hexbytes import HexBytes

type Json = Mapping[str, Any]

HEADER = (
    *("parentHash", "sha3Uncles", "miner", "stateRoot", "transactionsRoot", "receiptsRoot"),
    *("logsBloom", "difficulty", "number", "gasLimit", "gasUsed", "timestamp", "extraData"),
    *("mixHash", "nonce", "baseFeePerGas", "withdrawalsRoot", "blobGasUsed", "excessBlobGas"),
    *("parentBeaconBlockRoot", "requestsHash"),
)
DEPOSIT = 0x7E
"""The OP stack's type of transaction."""
_CALL = ("gas", "to", "value", "input")
_DYNAMIC = ("chainId", "nonce", "maxPriorityFeePerGas", "maxFeePerGas", *_CALL, "accessList")
_SIGNATURE = ("yParity", "r", "s")
TRANSACTIONS = {
    0: ("nonce", "gasPrice", *_CALL, "v", "r", "s"),
    1: ("chainId", "nonce", "gasPrice", *_CALL, "accessList", *_SIGNATURE),
    2: (*_DYNAMIC, *_SIGNATURE),
    3: (*_DYNAMIC, "maxFeePerBlobGas", "blobVersionedHashes", *_SIGNATURE),
    4: (*_DYNAMIC, "authorizationList", *_SIGNATURE),
    DEPOSIT: ("sourceHash", "from", "to", "mint", "value", "gas", "isSystemTx", "input"),
}
_ENTRIES = {
    "accessList": ("address", "storageKeys"),
    "authorizationList": ("chainId", "address", "nonce", *_SIGNATURE),
    "logs": ("address", "topics", "data"),
}
_QUANTITIES = {
    *("difficulty", "number", "gasLimit", "gasUsed", "timestamp", "baseFeePerGas", "blobGasUsed"),
    *("excessBlobGas", "chainId", "nonce", "gasPrice", "maxPriorityFeePerGas", "maxFeePerGas"),
    *("maxFeePerBlobGas", "gas", "value", "mint", "v", "yParity", "r", "s", "status"),
    *("cumulativeGasUsed", "depositNonce", "depositReceiptVersion"),
}


def header_of(block: Json) -> bytes | None:
    """None if no known encoding has the block's hash."""
    fields = {name: _value(name, block[name]) for name in HEADER if block.get(name) is not None}
    fields["nonce"] = HexBytes(block["nonce"]).rjust(8, b"\0")
    for extra in hashed_forms(fields["extraData"]):
        header: bytes = rlp.encode([*(fields | {"extraData": extra}).values()])
        if keccak(header) == HexBytes(block["hash"]):
            return header
    return None


def hashed_forms(extra: bytes) -> Iterator[bytes]:
    """Besu's validators collect different seals for one block, so QBFT hashes it with none and
    with round 0. IBFT 2.0 leaves both out."""
    yield extra
    with suppress(rlp.exceptions.DecodingError):
        if isinstance(parts := rlp.decode(extra), list):
            yield rlp.encode([*parts[:3], b"", []])
            yield rlp.encode(parts[:3])


def transaction_of(found: Json) -> bytes | None:
    """None if it is of a kind that only its own chain knows."""
    kind, known = int(found.get("type", "0x0"), 16), {"yParity": found.get("v"), **found}
    encoded = _enveloped(kind, _fields(known, TRANSACTIONS.get(kind, ())))
    return encoded if keccak(encoded) == HexBytes(found["hash"]) else None


def receipt_of(found: Json) -> bytes:
    names = ["status", "cumulativeGasUsed", "logsBloom", "logs"]
    if found.get("depositReceiptVersion") is not None:
        names += ["depositNonce", "depositReceiptVersion"]
    return _enveloped(int(found.get("type", "0x0"), 16), _fields(found, names))


def open_envelope(data: bytes) -> tuple[int, list[Any]]:
    """EIP-2718: a first byte below 0x80 is a type."""
    return (data[0], rlp.decode(data[1:])) if data[0] < 0x80 else (0, rlp.decode(data))


def _enveloped(kind: int, fields: list[Any]) -> bytes:
    return bytes([kind] * bool(kind)) + bytes(rlp.encode(fields))


def _fields(found: Json, names: Iterable[str]) -> list[Any]:
    return [_value(name, found.get(name)) for name in names]


def _value(name: str, value: Any) -> Any:
    if name in _ENTRIES:
        return [_fields(entry, _ENTRIES[name]) for entry in value or ()]
    if isinstance(value, list):
        return [HexBytes(one) for one in value]
    if not isinstance(value, str):  # A flag, or nothing.
        return int(value or 0)
    return int(value, 16) if name in _QUANTITIES else HexBytes(value)
