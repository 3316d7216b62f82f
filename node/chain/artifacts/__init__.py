"""The compiled contracts that ship in the package, and their events and errors by name."""

import json
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from eth_abi.codec import ABICodec
from eth_abi.decoding import StringDecoder
from eth_abi.exceptions import DecodingError
from eth_abi.registry import registry
from eth_typing import ABI
from eth_utils.abi import filter_abi_by_type, function_abi_to_4byte_selector, get_abi_input_types
from web3 import Web3
from web3.contract.contract import ContractEvent
from web3.types import LogReceipt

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


def decode_event(topic: bytes, data: bytes) -> tuple[str, dict[str, Any]]:
    """One of the federation's, none of which has an indexed field. It needs no connection."""
    entry: Any = dict.fromkeys(LogReceipt.__annotations__) | {"topics": [topic], "data": data}
    decoded = (_events(FEDERATION).get(topic) or _events(LEGACY)[topic]).process_log(entry)
    return decoded["event"], decoded["args"]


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
def _events(name: str) -> dict[bytes, ContractEvent]:
    web3 = Web3(middleware=[])
    web3.codec = CODEC
    events = web3.eth.contract(abi=artifact(name).abi).all_events()
    return {Web3.to_bytes(hexstr=event.topic): event for event in events}
