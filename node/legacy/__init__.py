"""What differs in the formats of earlier releases, so that their runs stay readable.

The other modules here read, check and explain the rounds of contracts 1 to 3.
"""

import hashlib
from pathlib import Path
from typing import Any

_CONTRACT_BUILDS = {
    "d7703d7b94b9c8660afc06716553df81cf3dc80150bbeba6d4b6b8ab172cde3e": 15 * 32,
    "55f331ad9651b67337a26fd9b52a2989d34c657c8537a2cd5befcbe899a1fbfc": 17 * 32,
    "3a14db38bb267755bb8322bfcdf4b13ff67bca42cb9c731b24b32bc5cec4dfd0": 18 * 32,
}
"""The SHA-256 of each released bytecode, with the size of its constructor's arguments."""
ABI_PATH = Path(__file__).with_name("abi.json")

DIGITS_TASK = {
    "__init__.py": hashlib.sha256().hexdigest(),
    "task.py": "0eae29e09476e56ae9578d011d3450c633d580d694d3b571e065031f468ad593",
}
"""The built-in task up to 0.3.1. It read the same samples as today's, through scikit-learn."""
DIGITS_FOLDER = Path(__file__).with_name("digits")
"""Its files, which go into such runs' archives and are never run."""


def is_released_contract(creation: bytes) -> bool:
    return any(
        hashlib.sha256(creation[:-size]).hexdigest() == build
        for build, size in _CONTRACT_BUILDS.items()
    )


def settings_changes(charter_version: int, compression: str) -> dict[str, Any]:
    """The settings that say, in today's terms, what a charter of that version meant."""
    changes: dict[str, Any] = {}
    if charter_version <= 3:
        changes |= {"momentum_restart": False, "binary_floats": False, "validator_share": 0}
    if charter_version == 2 and compression.startswith("top-k"):
        changes["compression"] = f"wide-{compression}"
    if charter_version == 1:
        changes["screens"] = ()  # It had none, and so its models have no memory.
    return changes
