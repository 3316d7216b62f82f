"""Times each interface as a user meets it, and prints the tables of docs/performance.md."""

import csv
import json
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import requests

import fedledger

FEDLEDGER = Path(sys.executable).with_name("fedledger")
SEEDS = (101, 102, 103)
FASHION = ["--task", "fashion-mnist", "--partition", "dirichlet:0.5"]
HOSTILE = ["--misbehave", "sign-flip=2,free-ride=1,crash=1"]
RUNS = {
    "digits, 8 peers": ([], SEEDS),
    "Fashion-MNIST, 10 peers": ([*FASHION, "--peers", "10"], SEEDS),
    "the same, 4 misbehaving": ([*FASHION, "--peers", "10", *HOSTILE], SEEDS),
    "Fashion-MNIST, 100 peers": ([*FASHION, "--peers", "100"], SEEDS[:1]),
}


def timed(job):
    started = time.perf_counter()
    result = job()
    return time.perf_counter() - started, result


def command(*arguments):
    line = [FEDLEDGER, *map(str, arguments)]
    return subprocess.run(line, check=True, capture_output=True, text=True).stdout


def median_seconds(job, repeats=3):
    return statistics.median(timed(job)[0] for _ in range(repeats))


def devnet(folder, options, seed):
    seconds, text = timed(
        lambda: command("devnet", "--json", "--dir", folder, "--seed", seed, *options)
    )
    rounds, peers = (json.loads(text)[key] for key in ("rounds", "peers"))
    cheats = sum(int(p["rewards"]) for p in peers if p["behaviour"] in ("sign-flip", "free-ride"))
    return (
        seconds,
        statistics.median(one["seconds"] for one in rounds[1:]),
        sum(one["gas"] for one in rounds) / sum(one["updates"] for one in rounds),
        rounds[-1]["accuracy"],
        cheats / sum(int(peer["rewards"]) for peer in peers),
    )


def devnets(scratch):
    print("| Run | Whole process | A round | Gas an update | Accuracy, by seed | Cheats' pay |")
    print("|---|---|---|---|---|---|")
    for name, (options, seeds) in RUNS.items():
        results = [devnet(scratch / f"{name} {seed}", options, seed) for seed in seeds]
        whole, steady, gas, accuracies, cheats = zip(*results, strict=True)
        print(
            f"| {name} | {statistics.median(whole):.1f} s | {statistics.median(steady):.2f} s "
            f"| {statistics.median(gas) / 1000:.0f}k | {', '.join(f'{a:.1%}' for a in accuracies)} "
            f"| {f'at most {max(cheats):.1%}' if 'misbehaving' in name else ''} |",
            flush=True,
        )


def rest(run):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    line = [FEDLEDGER, "serve", "--dir", run, "--port", str(port)]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as server:
        try:
            base = re.search(r"(http\S+)/docs", server.stderr.readline())[1]
            session = requests.Session()
            address = session.get(f"{base}/v1/peers").json()[0]["address"]
            updates = f"/v1/peers/{address}/updates"
            return {
                f"`GET {path.replace(address, '…')}`": median_seconds(
                    lambda path=path: session.get(base + path).json(), 200
                )
                for path in ("/v1/peers", "/v1/rounds/5", "/v1/curve", "/v1/overlay", updates)
            }
        finally:
            server.kill()


def readers(run, out):
    federation, archive = fedledger.Federation.open(run), run / "archive.zip"
    return {
        "`fedledger --help`": median_seconds(lambda: command("--help")),
        "`fedledger status`": median_seconds(lambda: command("status", "--dir", run)),
        "`fedledger export`": median_seconds(lambda: command("export", "--dir", run, "--out", out)),
        "`fedledger audit`": median_seconds(lambda: command("audit", "--dir", run), 1),
        "`fedledger audit --no-scores`": median_seconds(
            lambda: command("audit", "--dir", run, "--no-scores")
        ),
        "`fedledger export --archive`": median_seconds(
            lambda: command("export", "--dir", run, "--archive", archive), 1
        ),
        "`fedledger audit --archive`, no key": median_seconds(
            lambda: command("audit", "--archive", archive)
        ),
        "`Federation.peers()`": median_seconds(federation.peers),
        "`Federation.audit(scores=False)`": median_seconds(lambda: federation.audit(scores=False)),
        **rest(run),
    }


def tables(scratch):
    print("\n| Table of 20 columns | `fedledger init` | Loading it |\n|---|---|---|")
    for rows in (1000, 200_000):
        path, task = scratch / f"{rows}.csv", scratch / f"task {rows}"
        numbers = np.random.default_rng(rows).normal(50, 10, (rows, 19)).round(3)
        with path.open("w", newline="") as file:
            header = [*(f"x{n}" for n in range(19)), "y"]
            csv.writer(file).writerows([header, *([*row, row[0] > 50] for row in numbers.tolist())])
        init, _ = timed(
            lambda task=task, path=path: command("init", task, "--csv", path, "--label", "y")
        )
        table = fedledger.Table.load(task / "assets" / "table.json")
        load = median_seconds(lambda table=table, path=path: table.dataset(path))
        print(f"| {rows:,} rows | {init:.2f} s | {load:.2f} s |")


def main():
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        devnets(scratch)
        small, large = (
            readers(
                scratch / f"Fashion-MNIST, {peers} peers {SEEDS[0]}", scratch / "model.safetensors"
            )
            for peers in (10, 100)
        )
        print("\n| Reading a Fashion-MNIST run | 10 peers | 100 peers |\n|---|---|---|")
        for label in small:
            print(f"| {label} | {small[label] * 1000:,.0f} ms | {large[label] * 1000:,.0f} ms |")
        tables(scratch)


if __name__ == "__main__":
    main()
