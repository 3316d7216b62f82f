"""The devnet, from Python."""

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from devnet.report import DevnetReport
from fedledger.errors import FedledgerError


def run_devnet(
    task: str | Path | None = None,
    *,
    data: str | Path | Sequence[str | Path] = (),
    peers: int | None = None,
    rounds: int | None = None,
    partition: str | None = None,
    misbehave: Mapping[str, int] | str | None = None,
    speeds: float | None = None,
    availability: float | None = None,
    settings: Mapping[str, object] | None = None,
    seed: int | None = None,
    dir: str | Path | None = None,
    rpc: str | None = None,
    ipfs: str | None = None,
    workers: int | None = None,
    ray: str | None = None,
    device: str | None = None,
    mixed_precision: bool = False,
    resume: bool = False,
    start_from: str | Path | None = None,
    federation_key: str | Path | None = None,
) -> DevnetReport:
    """Run `fedledger devnet` in its own process: it forks, and the caller may have threads."""
    if isinstance(misbehave, Mapping):
        misbehave = ",".join(f"{name}={count}" for name, count in misbehave.items())
    options = [
        *{"task": task, "peers": peers, "rounds": rounds, "partition": partition}.items(),
        *{"seed": seed, "dir": dir, "rpc": rpc, "ipfs": ipfs}.items(),
        *{"workers": workers, "ray": ray, "device": device}.items(),
        *{"misbehave": misbehave, "speeds": speeds, "availability": availability}.items(),
        *{"from": start_from, "federation-key": federation_key}.items(),
        *(("data", path) for path in ([data] if isinstance(data, str | Path) else data)),
        *(
            ("set", f"{key}={json.dumps(value, default=str)}")
            for key, value in (settings or {}).items()
        ),
    ]
    command = [sys.executable, "-P", "-m", "fedledger", "devnet", "--json"]
    command += [f"--{name}={value}" for name, value in options if value is not None]
    command += ["--mixed-precision"] * mixed_precision + ["--resume"] * resume
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        message = ("\n" + result.stderr).rpartition("\nError: ")[2].strip()
        raise FedledgerError(message or f"the devnet exited with status {result.returncode}")
    return DevnetReport.model_validate_json(result.stdout)
