"""Calls, results, events and errors of the compiled contracts, by name."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from eth_abi import abi as eth_abi
from eth_abi.exceptions import DecodingError
from eth_utils.abi import collapse_if_tuple
from eth_utils.address import to_checksum_address
from eth_utils.crypto import keccak

ARTIFACTS = Path(__file__).parent / "artifacts"

_CONSTRUCTOR_BYTES = 18 * 32
_EARLIER_BUILDS = {
    "d7703d7b94b9c8660afc06716553df81cf3dc80150bbeba6d4b6b8ab172cde3e": 15 * 32,
    "55f331ad9651b67337a26fd9b52a2989d34c657c8537a2cd5befcbe899a1fbfc": 17 * 32,
    "3a14db38bb267755bb8322bfcdf4b13ff67bca42cb9c731b24b32bc5cec4dfd0": 18 * 32,
}
"""The SHA-256 of each earlier release's bytecode, with the size of its constructor's arguments,
so that its runs stay auditable."""

Entry = Mapping[str, Any]


class Abi:
    def __init__(self, name: str) -> None:
        artifact = json.loads((ARTIFACTS / f"{name}.json").read_text())
        self.entries: list[Entry] = artifact["abi"]
        self.bytecode = bytes.fromhex(artifact["bytecode"])
        self._named = {entry.get("name", entry["type"]): entry for entry in self.entries}
        self._hashes = {
            name: keccak(text=f"{name}({','.join(_types(entry['inputs']))})")
            for name, entry in self._named.items()
        }
        self._by_selector = {digest[:4]: name for name, digest in self._hashes.items()}

    def encode(self, function: str, *arguments: object) -> bytes:
        """Calldata; for "constructor", the code that deploys the contract."""
        head = self.bytecode if function == "constructor" else self._hashes[function][:4]
        return head + eth_abi.encode(_types(self._named[function]["inputs"]), arguments)

    def decode_result(self, function: str, data: bytes) -> list[Any]:
        return _decode(self._named[function]["outputs"], data)

    def decode_event(self, topic: bytes, data: bytes) -> tuple[str, dict[str, Any]]:
        name = self._by_selector[topic[:4]]
        fields = self._named[name]["inputs"]
        return name, dict(zip((f["name"] for f in fields), _decode(fields, data), strict=True))

    def decode_error(self, data: bytes) -> tuple[str, list[Any]] | None:
        name = self._by_selector.get(data[:4])
        try:
            return (name, _decode(self._named[name]["inputs"], data[4:])) if name else None
        except DecodingError:
            return None


@cache
def federation_abi() -> Abi:
    return Abi("Federation")


@cache
def token_abi() -> Abi:
    return Abi("FedToken")


def is_federation_code(creation: bytes) -> bool:
    return creation[:-_CONSTRUCTOR_BYTES] == federation_abi().bytecode or any(
        hashlib.sha256(creation[:-size]).hexdigest() == build
        for build, size in _EARLIER_BUILDS.items()
    )


def _types(fields: Sequence[Entry]) -> list[str]:
    return [collapse_if_tuple(dict(field)) for field in fields]


def _decode(fields: Sequence[Entry], data: bytes) -> list[Any]:
    # Solidity does not check that a string is UTF-8, and one member's must not stop the others.
    values = eth_abi.decode([kind.replace("string", "bytes") for kind in _types(fields)], data)
    return [_named(field, field["type"], v) for field, v in zip(fields, values, strict=True)]


def _named(field: Entry, kind: str, value: Any) -> Any:
    if kind == "tuple[]":
        return [_named(field, "tuple", item) for item in value]
    if kind == "tuple":
        pairs = zip(field["components"], value, strict=True)
        return {part["name"]: _named(part, part["type"], item) for part, item in pairs}
    if kind == "string":
        return value.decode(errors="replace")
    return to_checksum_address(value) if kind == "address" else value
