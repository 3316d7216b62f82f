"""Each interface as a user meets it."""

import csv

import numpy as np
import requests
import torch  # noqa: F401 Or loading the first table would be timed with it.

import fedledger
from measure import FASHION, command, devnet, heading, median_seconds, row, serving, timed


def rest(run):
    with serving(run) as base, requests.Session() as session:
        address = session.get(f"{base}/v1/peers").json()[0]["address"]
        updates = f"/v1/peers/{address}/updates"
        return {
            f"`GET {path.replace(address, '…')}`": median_seconds(
                lambda path=path: session.get(base + path).json(), 200
            )
            for path in ("/v1/peers", "/v1/rounds/2", "/v1/curve", "/v1/overlay", updates)
        }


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
    heading("Table of 20 columns", "`fedledger init`", "Loading it")
    for rows in (1000, 200_000):
        path, task = scratch / f"{rows}.csv", scratch / f"task {rows}"
        numbers = np.random.default_rng(rows).normal(50, 10, (rows, 19)).round(3)
        with path.open("w", newline="") as file:
            header = [*(f"x{n}" for n in range(19)), "y"]
            csv.writer(file).writerows([header, *([*one, one[0] > 50] for one in numbers.tolist())])
        init, _ = timed(
            lambda task=task, path=path: command("init", task, "--csv", path, "--label", "y")
        )
        table = fedledger.Table.load(task / "assets" / "table.json")
        load = median_seconds(lambda table=table, path=path: table.dataset(path), 1)
        row(f"{rows:,} rows", f"{init:.2f} s", f"{load:.2f} s")


def run(scratch, seeds):
    heading("`fedledger devnet`, by seed", "Whole process", "Accuracy")
    for seed in seeds:
        one = devnet(scratch / f"digits {seed}", "--seed", seed)
        row(seed, f"{one.seconds:.1f} s", f"{one.accuracies[-1]:.1%}")
    columns = []
    for peers in (10, 100):
        folder = scratch / str(peers)
        devnet(folder, *FASHION, "--peers", peers, "--rounds", 5, "--seed", seeds[0])
        columns.append(readers(folder, scratch / "model.safetensors"))
    heading("Reading 5 rounds of Fashion-MNIST", "10 peers", "100 peers")
    for label in columns[0]:
        row(label, *(f"{column[label] * 1000:,.0f} ms" for column in columns))
    tables(scratch)
