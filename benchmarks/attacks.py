"""Runs every misbehaviour through the devnet, and prints the tables of docs/attacks.md.

Each run's report is kept in --dir, so an interrupted benchmark goes on where it stopped.
"""

import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import click
from scipy.stats import spearmanr

import fedledger
from devnet.report import DevnetReport

ANVIL = "contracts/node_modules/@foundry-rs/anvil-*/bin/anvil"
PEERS, HOSTILE = 20, (4, 8)
ACCURACY_LOSS, PAY_SHARE, PAY_RATIO = {4: 1, 8: 2}, {4: 2, 8: 5}, {4: 1.1, 8: 1.25}

USELESS = (
    "free-ride",
    "sign-flip",
    "label-flip",
    "noise",
    "alie",
    "ipm",
    "replay",
    "replay:0.5",
    "copy",
)
GREEDY = ("on-off", "overfit", "withhold", "lie", "lie:0", "lazy")
OTHERS = ("backdoor", "scale", "label-noise", "no-reveal", "false-attest")
COMPARED = [
    *((name, hostile) for name in ("sign-flip", "alie", "backdoor") for hostile in HOSTILE),
    *((name, 8) for name in ("label-flip", "noise", "ipm", "scale")),
]
"""What a server without a committee is compared on."""
ROBUST = ("median", "trimmed-mean", "multi-krum", "geometric-median", "centered-clipping")
TRYOUTS = ("sign-flip", "alie")
NOISE_LEVELS = [round(0.8 * peer / (PEERS - 1), 3) for peer in range(PEERS)]


class Run(NamedTuple):
    seed: int
    strategy: str = "honest"
    hostile: int = 0
    partition: str = "dirichlet:0.5"
    server: str = ""
    """An aggregator to use with the `fedavg` preset, in place of the defaults."""

    @property
    def name(self):
        return "_".join(map(str, self)).replace(":", "-")

    @property
    def options(self):
        misbehave = {self.strategy: self.hostile}
        if self.strategy == "graded":
            misbehave = {f"label-noise:{level}": 1 for level in NOISE_LEVELS}
        settings = {"preset": "fedavg", "committee": 3, "aggregator": self.server}
        if self.server != "mean":  # Told how many are hostile, and given all that helps accuracy.
            settings |= {"hostile_share": self.hostile / PEERS, "momentum": 0.6}
            settings |= {"clip": True, "label_prior": True}
        return {"misbehave": misbehave, "settings": settings if self.server else {}}


@contextmanager
def anvil():
    """Faster than the default chain, and gives the same models and payouts."""
    program = next(Path(__file__).parents[1].glob(ANVIL), None) or shutil.which("anvil")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([program, "--port", str(port), "--silent"]) as process:
        try:
            yield f"http://127.0.0.1:{port}"  # It is up long before the devnet has loaded torch.
        finally:
            process.kill()


class Bench:
    def __init__(self, folder, rounds):
        self.folder, self.rounds = folder / f"{rounds}-rounds", rounds
        self.folder.mkdir(parents=True, exist_ok=True)

    def report(self, run):
        path = self.folder / f"{run.name}.json"
        if not path.exists():
            with anvil() as rpc, tempfile.TemporaryDirectory() as scratch:
                report = fedledger.run_devnet(
                    "fashion-mnist",
                    **{"peers": PEERS, "rounds": self.rounds, "partition": run.partition},
                    **{"seed": run.seed, "dir": scratch, "rpc": rpc, "workers": 1},
                    **run.options,
                )
            path.write_text(report.model_dump_json())
            print(f"{run.name}: {accuracy(report):.1f}%", file=sys.stderr, flush=True)
        return DevnetReport.model_validate_json(path.read_text())

    def run_all(self, runs):
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(self.report, dict.fromkeys(runs)))

    def mean(self, measure, seeds, *run):
        return statistics.mean(measure(self.report(Run(seed, *run))) for seed in seeds)


def accuracy(report):
    return 100 * report.rounds[-1].accuracy


def backdoor(report):
    return 100 * report.backdoor_success


def pay(report, last=PEERS):
    return sum(peer.rewards for peer in report.peers[-last:])


def judged(text, met):
    return text if met else f"**{text}, missed**"


def row(*cells, heading=False):
    print("\n" * heading + "| " + " | ".join(map(str, cells)) + " |")
    if heading:
        print("|---" * len(cells) + "|")


def strategies(bench, seeds, hostile):
    alone = bench.mean(accuracy, seeds, "free-ride", hostile)
    honest = bench.mean(lambda report: pay(report, hostile), seeds)
    titles = ("Accuracy", f"Against {alone:.1f}% alone", "Worst seed", "Share of pay")
    row(f"{hostile} hostile", *titles, "Against honest pay", "Appeals", heading=True)
    for name in (*USELESS, *GREEDY, *OTHERS):
        reports = [bench.report(Run(seed, name, hostile)) for seed in seeds]
        gaps = [
            accuracy(report) - bench.mean(accuracy, [seed], "free-ride", hostile)
            for seed, report in zip(seeds, reports, strict=True)
        ]
        gap = statistics.mean(gaps)
        share = statistics.mean(100 * pay(one, hostile) / pay(one) for one in reports)
        ratio = statistics.mean(pay(one, hostile) for one in reports) / honest
        appeals = statistics.mean(sum(r.appealed for r in one.rounds) for one in reports)
        result = f"{alone + gap:.1f}%"
        if name == "backdoor":
            success = statistics.mean(map(backdoor, reports))
            result += "; " + judged(f"works on {success:.1f}%", success < 10)
        row(
            f"`{name}`",
            result,
            judged(f"{gap:+.1f}", gap >= -ACCURACY_LOSS[hostile]),
            f"{min(gaps):+.1f}",
            judged(f"{share:.1f}%", name not in USELESS or share < PAY_SHARE[hostile]),
            judged(f"{ratio:.2f}×", name not in GREEDY or ratio <= PAY_RATIO[hostile]),
            f"{appeals:.1f}",
        )


def no_attackers(bench, seeds):
    titles = ("Accuracy", "Updates rejected", "Slashed", "Unpaid", "Appeals")
    row("No attackers", *titles, heading=True)
    for partition in ("dirichlet:0.5", "dirichlet:0.1"):
        reports = [bench.report(Run(seed, partition=partition)) for seed in seeds]
        rounds = [one for report in reports for one in report.rounds]
        peers = [peer for report in reports for peer in report.peers]
        rejected = 100 - 100 * sum(r.accepted for r in rounds) / sum(r.updates for r in rounds)
        slashed, unpaid = sum(p.slashed > 0 for p in peers), sum(p.rewards == 0 for p in peers)
        row(
            f"`{partition}`",
            f"{statistics.mean(map(accuracy, reports)):.1f}%",
            judged(f"{rejected:.1f}%", rejected < 5),
            judged(str(slashed), not slashed),
            judged(f"{unpaid} of {len(peers)}", not unpaid),
            sum(r.appealed for r in rounds),
        )
    graded = [bench.report(Run(seed, "graded", partition="iid")) for seed in seeds]
    rhos = [-spearmanr(NOISE_LEVELS, [float(p.rewards) for p in r.peers])[0] for r in graded]
    text = ", ".join(judged(f"{rho:.2f}", rho >= 0.9) for rho in rhos)
    print(f"\nSpearman correlation of pay with clean labels, by seed: {text}.")


def servers(bench, seed, best):
    row("Aggregator", *(f"8 × `{name}`" for name in TRYOUTS), heading=True)
    for server in ROBUST:
        runs = [Run(seed, name, 8, server=server) for name in TRYOUTS]
        row(f"`{server}`", *(f"{accuracy(bench.report(run)):.1f}%" for run in runs))
    row("Accuracy", "Hostile", "fedledger", "FedAvg", f"`{best}`", heading=True)
    for name, hostile in COMPARED:
        runs = (Run(seed, name, hostile, server=server) for server in ("", "mean", best))
        reports = list(map(bench.report, runs))
        row(f"`{name}`", hostile, *(f"{accuracy(report):.1f}%" for report in reports))
        if name == "backdoor":
            row("… works on", hostile, *(f"{backdoor(report):.1f}%" for report in reports))


def runs_of(seed):
    names = (*USELESS, *GREEDY, *OTHERS)
    return [
        Run(seed),
        Run(seed, partition="dirichlet:0.1"),
        Run(seed, "graded", partition="iid"),
        *(Run(seed, name, hostile) for hostile in HOSTILE[::-1] for name in names),
    ]


@click.command()
@click.option("--seed", "seeds", type=int, multiple=True, default=(201, 202, 203))
@click.option("--rounds", default=20)
@click.option("--dir", "folder", type=click.Path(path_type=Path), default="runs/attacks")
def main(seeds, rounds, folder):
    bench, first = Bench(folder, rounds), seeds[0]
    bench.run_all(run for seed in seeds for run in runs_of(seed))
    tryouts = {s: [Run(first, name, 8, server=s) for name in TRYOUTS] for s in ROBUST}
    bench.run_all(run for runs in tryouts.values() for run in runs)
    best = max(ROBUST, key=lambda s: sum(accuracy(bench.report(run)) for run in tryouts[s]))
    bench.run_all(
        Run(first, name, hostile, server=server)
        for name, hostile in COMPARED
        for server in ("mean", best)
    )
    for hostile in HOSTILE:
        strategies(bench, seeds, hostile)
    no_attackers(bench, seeds)
    servers(bench, first, best)


if __name__ == "__main__":
    main()
