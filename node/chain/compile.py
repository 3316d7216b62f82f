"""Rebuild the shipped artifacts from a checkout: `python -m node.chain.compile [--check]`."""

import json
import sys
import tomllib
from pathlib import Path

import solcx

from node.chain.artifacts import FEDERATION, FOLDER, TOKEN

CONTRACTS = Path(__file__).parents[2] / "contracts"
NAMES = (FEDERATION, TOKEN)
PART = "Governance"
"""A federation creates it, and answers to its functions."""


def compile_artifacts() -> dict[str, str]:
    profile = tomllib.loads((CONTRACTS / "foundry.toml").read_text())["profile"]["default"]
    sources = {
        path.relative_to(root).as_posix(): {"content": path.read_text("utf-8")}
        for root, pattern in (
            (CONTRACTS, "src/**/*.sol"),
            (CONTRACTS / "node_modules", "@openzeppelin/contracts/**/*.sol"),
        )
        for path in sorted(root.glob(pattern))
    }
    settings = {
        "evmVersion": profile["evm_version"],
        "viaIR": profile["via_ir"],
        "optimizer": {"enabled": profile["optimizer"], "runs": profile["optimizer_runs"]},
        # Without metadata, editing a comment leaves the bytecode as it is.
        "metadata": {"appendCBOR": False},
        "outputSelection": {
            f"src/{name}.sol": {name: ["abi", "evm.bytecode.object"]} for name in (*NAMES, PART)
        },
    }
    output = solcx.compile_standard(
        {"language": "Solidity", "sources": sources, "settings": settings},
        solc_binary=CONTRACTS / profile["solc"],
    )
    built = {name: output["contracts"][f"src/{name}.sol"][name] for name in (*NAMES, PART)}
    own, passed_on = built[FEDERATION]["abi"], built.pop(PART)["abi"]
    own += [one for one in passed_on if one["type"] == "function" and one not in own]
    own[:] = [one for one in own if one["type"] != "fallback"]
    return {
        name: json.dumps({"abi": c["abi"], "bytecode": c["evm"]["bytecode"]["object"]}) + "\n"
        for name, c in built.items()
    }


def main() -> None:
    for name, text in compile_artifacts().items():
        path = FOLDER / f"{name}.json"
        if "--check" not in sys.argv:
            path.write_text(text)
        elif path.read_text() != text:
            sys.exit(f"{path} is stale; run `make contracts`")


if __name__ == "__main__":
    main()
