"""Devnets whose reports are kept, so that an interrupted benchmark goes on where it stopped."""

import hashlib
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import fedledger
from devnet.report import DevnetReport

FASHION = "fashion-mnist"
UNSHARED = "unshared"
"""A task in this folder."""
UNPACKED = Path(__file__).parents[1] / ".tools/usr/share/datasets" / FASHION


class Run(NamedTuple):
    seed: int
    misbehave: str = ""
    partition: str = "dirichlet:0.5"
    settings: tuple[tuple[str, object], ...] = ()
    task: str = FASHION
    peers: int = 20
    rounds: int = 20

    @property
    def name(self):
        return f"{self.seed}-{hashlib.sha256(repr(self).encode()).hexdigest()[:16]}"


class Bench:
    def __init__(self, folder, secure=False):
        self.folder, self.secure = folder / ("secure" if secure else "open"), secure
        self.folder.mkdir(parents=True, exist_ok=True)

    def report(self, run):
        path = self.folder / f"{run.name}.json"
        if not path.exists():
            settings = dict(run.settings) | {"secure_aggregation": self.secure}
            options = run._asdict() | {"settings": settings, "workers": 1}
            if run.task == UNSHARED:
                options["task"] = Path(__file__).with_name(UNSHARED)
            data = [UNPACKED] if run.task == FASHION and UNPACKED.exists() else []
            with tempfile.TemporaryDirectory() as scratch:
                report = fedledger.run_devnet(**options, data=data, dir=scratch)
            path.write_text(report.model_dump_json())
            print(f"{run}: {accuracy(report):.1f}%", file=sys.stderr, flush=True)
        return DevnetReport.model_validate_json(path.read_text())

    def reports(self, runs):
        """Side by side."""
        runs = list(runs)
        with ThreadPoolExecutor(int(os.environ.get("JOBS", os.cpu_count()))) as pool:
            list(pool.map(self.report, dict.fromkeys(runs)))
        return list(map(self.report, runs))


def accuracy(report):
    return 100 * report.rounds[-1].accuracy


def pay(report, last=0):
    """Of so many of the last peers, or of all."""
    return sum(peer.rewards for peer in report.peers[-last:])


def judged(text, met):
    return text if met else f"**{text}, missed**"


def row(*cells, heading=False):
    print("\n" * heading + "| " + " | ".join(map(str, cells)) + " |", flush=True)
    if heading:
        print("|---" * len(cells) + "|")
