"""The compiled contracts that ship in the package, and their calls, events and errors by name.

web3's contract objects do the same, but search the ABI anew each time, which takes milliseconds.
"""

import json
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from eth_abi.codec import ABICodec
from eth_abi.decoding import StringDecoder
from eth_abi.exceptions import DecodingError
from eth_abi.registry import registry
from eth_typing import ABI
from eth_utils.abi import (
    collapse_if_tuple,
    event_abi_to_log_topic,
    filter_abi_by_type,
    function_abi_to_4byte_selector,
    get_abi_input_types,
)
from eth_utils.address import to_checksum_address

from node import legacy

FOLDER = Path(__file__).parent
FEDERATION, TOKEN = "Federation", "FedToken"
LEGACY = "legacy"
"""The events and errors of contracts 1 to 3, and their `memberOf`."""

# Solidity does not check that a string is UTF-8, and one member's must not stop the others.
_registry = registry.copy()  # type: ignore[no-untyped-call]
_registry.unregister_decoder("string")
_registry.register_decoder("string", StringDecoder(handle_string_errors="replace"))  # type: ignore[no-untyped-call]
CODEC = ABICodec(_registry)


class Artifact(NamedTuple):
    abi: ABI
    bytecode: bytes


@cache
def artifact(name: str) -> Artifact:
    if name == LEGACY:
        return Artifact(json.loads(legacy.ABI_PATH.read_text()), b"")
    stored = json.loads((FOLDER / f"{name}.json").read_text())
    return Artifact(stored["abi"], bytes.fromhex(stored["bytecode"]))


class Function(NamedTuple):
    selector: bytes
    inputs: list[str]
    outputs: Sequence[Any]

    def encode(self, arguments: Sequence[object]) -> bytes:
        return self.selector + CODEC.encode(self.inputs, arguments)


@cache
def function_of(contract: str, name: str) -> Function:
    (abi,) = (
        f for f in filter_abi_by_type("function", artifact(contract).abi) if f["name"] == name
    )
    return Function(function_abi_to_4byte_selector(abi), get_abi_input_types(abi), abi["outputs"])


def decode_values(
    fields: Sequence[Any], data: bytes, struct: Callable[[dict[str, Any]], Any] = dict
) -> list[Any]:
    """With arrays as lists, addresses checksummed, and each struct's fields by name."""

    def plain(field: Any, value: Any, kind: str) -> Any:
        if kind.endswith("]"):
            return [plain(field, one, kind.rpartition("[")[0]) for one in value]
        if kind == "tuple":
            pairs = zip(field["components"], value, strict=True)
            return struct({one["name"]: plain(one, own, one["type"]) for one, own in pairs})
        return to_checksum_address(value) if kind == "address" else value

    values = CODEC.decode([*map(collapse_if_tuple, fields)], data)
    return [plain(one, own, one["type"]) for one, own in zip(fields, values, strict=True)]


def decode_event(topic: bytes, data: bytes) -> tuple[str, dict[str, Any]]:
    """One of the federation's, none of which has an indexed field."""
    event = _events(FEDERATION).get(topic) or _events(LEGACY)[topic]
    names, values = (one["name"] for one in event["inputs"]), decode_values(event["inputs"], data)
    return event["name"], dict(zip(names, values, strict=True))


def decode_error(data: bytes) -> tuple[str, tuple[Any, ...]] | None:
    """A custom error of any of the contracts, with its values."""
    entries = [entry for name in (FEDERATION, TOKEN, LEGACY) for entry in artifact(name).abi]
    for error in filter_abi_by_type("error", entries):
        if function_abi_to_4byte_selector(error) == data[:4]:
            try:
                return error["name"], CODEC.decode(get_abi_input_types(error), data[4:])
            except DecodingError:
                break
    return None


@cache
def _events(name: str) -> dict[bytes, Any]:
    events = filter_abi_by_type("event", artifact(name).abi)
    return {event_abi_to_log_topic(event): event for event in events}
