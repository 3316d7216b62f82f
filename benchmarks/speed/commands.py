"""Each interface as a user meets it."""

import runpy
from functools import partial

import polars as pl
import requests
from numpy.random import default_rng
from safetensors.torch import save_file

import fedledger
from measure import (
    FASHION,
    FEDLEDGER,
    command,
    devnet,
    heading,
    judged,
    median_seconds,
    row,
    serving,
    timed,
    watch,
)


def rest(run):
    with serving(run) as base, requests.Session() as session:
        address = session.get(f"{base}/v1/peers").json()[0]["address"]
        own = [f"/v1/peers/{address}/{name}" for name in ("updates", "rounds", "record")]
        paths = (
            "/v1/peers",
            "/v1/rounds/2",
            "/v1/curve",
            "/v1/overlay",
            "/v1/proposals",
            "/v1/sync",
        )
        return {
            f"`GET {path.replace(address, '…')}`": median_seconds(
                lambda path=path: session.get(base + path).json(), 200
            )
            for path in (*paths, *own)
        }


def readers(run, out):
    federation, archive = fedledger.Federation.open(run), run / "archive.zip"
    member = federation.peers()[0].address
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
        "`fedledger pull`": median_seconds(lambda: command("pull", "--dir", run), 1),
        "`Federation.peers()`, the first call": median_seconds(
            lambda: fedledger.Federation.open(run).peers()
        ),
        "`Federation.peers()`, later calls": median_seconds(federation.peers),
        "`Federation.evaluations()`": median_seconds(federation.evaluations),
        "`Federation.explanations(…)`": median_seconds(lambda: federation.explanations(member)),
        "`Federation.audit(scores=False)`": median_seconds(lambda: federation.audit(scores=False)),
        **rest(run),
    }


def writers(run):
    """Each once, since it changes the federation."""

    def once(name, key, *arguments):
        own = ("--dir", run, "--key", run / "keys" / f"{key}.json")
        return timed(lambda: command(name, *arguments, *own))[0]

    return {
        "`fedledger propose`": once("propose", "owner", "rounds", 1),
        "`fedledger vote`": once("vote", "peer-0", 0),
        "`fedledger fund`": once("fund", "owner"),
        "`fedledger claim`": once("claim", "peer-0"),
    }


def tables(scratch):
    titles = ("Size", "`fedledger init`", "Its memory", "Loading it", "`fedledger predict`")
    heading("Table of 12 columns", *titles)
    for rows in (1000, 1_000_000):
        path, task, random = scratch / f"{rows}.csv", scratch / f"task {rows}", default_rng(rows)
        columns = {f"x{n}": random.normal(50, 10, rows).round(2) for n in range(8)}
        columns |= {"id": range(rows), "sex": random.choice(["female", "male"], rows)}
        columns |= {"ward": random.choice(["north", "south", "east"], rows)}
        pl.DataFrame(columns | {"y": columns["x0"] > 50}).write_csv(path)
        init = watch([FEDLEDGER, "init", task, "--csv", path, "--label", "y"], memory=True)
        code, model = runpy.run_path(str(task / "task.py")), task / "model.safetensors"
        load, _ = timed(partial(code["load_data"], path))
        save_file(code["build_model"]().state_dict(), model)
        files = ("--model", model, "--csv", path, "--out", task / "predictions.csv")
        predict = watch([FEDLEDGER, "predict", "--task", task, *files])
        row(
            f"{rows:,} rows",
            f"{path.stat().st_size / 1e6:.1f} MB",
            judged(f"{init.seconds:.2f} s", init.seconds < 5),
            judged(f"{init.memory / 1e6:.0f} MB", init.memory < 600e6),
            f"{load:.2f} s",
            f"{predict.seconds:.2f} s",
        )


def run(scratch, seeds):
    heading("`fedledger devnet`, by seed", "Whole process", "Accuracy")
    for seed in seeds:
        one = devnet(scratch / f"digits {seed}", "--seed", seed)
        row(seed, f"{one.seconds:.1f} s", f"{one.accuracies[-1]:.1%}")
    columns = []
    for peers in (10, 100):
        folder = scratch / str(peers)
        devnet(folder, *FASHION, "--peers", peers, "--rounds", 5, "--seed", seeds[0])
        columns.append(readers(folder, scratch / "model.safetensors") | writers(folder))
    heading("Reading 5 rounds of Fashion-MNIST", "10 peers", "100 peers")
    for label in columns[0]:
        row(label, *(f"{column[label] * 1000:,.0f} ms" for column in columns))
    tables(scratch)
