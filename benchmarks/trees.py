"""Federates boosted trees over unequal, shifted sites, beside pooled XGBoost and Flower's bagging.

It prints the tables of docs/trees.md. The data come from Vincent Arel-Bundock's Rdatasets, and the
defaults were chosen on other tables.
"""

import os
import pickle
import runpy
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import fmean

import click
import numpy as np
import xgboost
from sklearn.metrics import r2_score, roc_auc_score

import fedledger
from node.config.settings import load_settings
from node.learning.table.scales import TRUST_VARIABLE
from runs import pay, row
from tables import Source, write_sites

ROOT = Path(__file__).parents[1]
SOURCES = (
    Source("modeldata", "mlc_churn", "churn", "total_day_minutes", trusted="total_day_minutes"),
    Source("survival", "nafld1", "status", "age", ("futime", "case.id")),
    Source("carData", "Arrests", "released", "checks", trusted="checks"),
    Source("Ecdat", "Computers", "price", "ram", trusted="ram,hd"),
)
SILENT = {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}
SILENT |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


class Trial:
    """One table, split among four sites under one seed. The task is made from the largest."""

    def __init__(self, source, seed, folder):
        os.environ[TRUST_VARIABLE] = source.trusted
        self.seed, self.folder, self.task = seed, folder, folder / "task"
        self.sites, test = write_sites(source, folder, seed)
        fedledger.init_task(self.task, self.sites[1], source.label, trees=True)
        self.table = runpy.run_path(str(self.task / "task.py"))["table"]
        *self.rows, (self.inputs, self.labels) = (
            [one.numpy() for one in self.table.dataset(path).tensors]
            for path in (*self.sites, test)
        )
        with (self.task / "task.py").open("a") as code:
            code.write(f"\n\ndef load_test(path):\n    return table.dataset({str(test)!r})\n")
        settings, is_number = load_settings(self.task, {}), self.table.outputs == 1
        self.steps = settings.rounds * settings.trees
        self.plain = {"objective": "reg:squarederror" if is_number else "binary:logistic"}
        self.like_ours = self.plain | {"max_depth": 4, "eta": settings.learning_rate, "seed": seed}
        gamma = 0 if is_number else settings.min_split_loss  # XGBoost's ignores the residuals.
        self.like_ours |= {"subsample": settings.subsample, "gamma": gamma}

    def quality(self, estimates):
        return (r2_score if self.table.outputs == 1 else roc_auc_score)(self.labels, estimates)

    def pooled(self, parameters, steps):
        everything = xgboost.DMatrix(*map(np.concatenate, zip(*self.rows, strict=True)))
        booster = xgboost.train(parameters | {"nthread": 1}, everything, steps)
        return self.quality(booster.inplace_predict(self.inputs))

    def federated(self, misbehave=None):
        """The quality, the report and the seconds."""
        run, started = self.folder / f"run-{misbehave}", time.monotonic()
        options = {"data": self.sites, "seed": self.seed, "dir": run, "misbehave": misbehave}
        report = fedledger.run_devnet(self.task, **options)
        last = report.rounds[-1].metrics
        return last.get("auc", last.get("r2")), report, time.monotonic() - started

    def bagging(self):
        """Each site adds a tree a round, until there are as many as ours."""
        parameters = self.like_ours | {"nthread": 1}
        job = (self.rows, self.inputs, parameters, self.steps // len(self.rows))
        (path := self.folder / "job.pickle").write_bytes(pickle.dumps(job))
        environment = os.environ | SILENT | {"BENCHMARK_JOB": str(path)}
        environment["PYTHONPATH"] = str(Path(__file__).with_name("speed"))
        command = [ROOT / ".tools/flower/bin/python", "-c", "import flower_trees as f; f.main()"]
        started = time.monotonic()
        subprocess.run(command, env=environment, check=True, capture_output=True)
        return self.quality(np.load(path.with_suffix(".npy"))), time.monotonic() - started


def quality(trial):
    ours, report, _ = trial.federated()
    rejected = sum(one.updates - one.accepted for one in report.rounds)
    return (
        ours,
        trial.pooled(trial.like_ours, trial.steps),
        trial.pooled(trial.plain, 100),
        rejected,
    )


def cheats(trial):
    if trial.table.outputs == 1:
        return None
    found, report, _ = trial.federated("label-flip")
    return found, 100 * pay(report, 1) / pay(report)


def speed(trial):
    ours, _, seconds = trial.federated()
    return ours, seconds, *trial.bagging()


PARTS = {
    "quality": (quality, "Federated", "Pooled", "Pooled, XGBoost's defaults", "Updates rejected"),
    "cheats": (cheats, "With a flipped site", "Its share of pay, %"),
    "speed": (speed, "fedledger", "Seconds", "Flower's bagging", "Seconds"),
}


@click.command(help=__doc__)
@click.argument("parts", type=click.Choice(list(PARTS)), nargs=-1)
@click.option("--seed", "seeds", type=int, multiple=True, default=(601, 602, 603))
@click.option("--table", "chosen", multiple=True)
def main(parts, seeds, chosen):
    for measure, *titles in (PARTS[part] for part in parts or PARTS):
        row("Table", *titles, heading=True)
        for source in (one for one in SOURCES if one.name in (chosen or [one.name])):
            results = []
            for seed in seeds:
                with tempfile.TemporaryDirectory() as folder:
                    results.append(measure(Trial(source, seed, Path(folder))))
            if all(results):
                row(source.name, *(f"{fmean(one):.4g}" for one in zip(*results, strict=True)))


if __name__ == "__main__":
    main()
