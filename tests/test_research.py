"""Sweeps, contributions afterwards, and what a devnet says of fairness, from the command line."""

import csv
import json

import numpy as np
import pytest
import safetensors.torch

from fedledger import FedledgerError, run_sweep
from node.learning.tasks.loader import Task
from support import TINY_TASK, cli, devnet, write_task

GRID = """
task = "task"
peers = 4
rounds = 2
seeds = [1, 2]
target = 0.5

[variants]
"=plain" = { preset = "fedavg" }
"""


def test_a_sweep_writes_its_results_and_resumes(tmp_path):
    write_task(tmp_path / "task", TINY_TASK)
    grid, out = tmp_path / "grid.toml", tmp_path / "out"
    grid.write_text(GRID)
    first = cli("sweep", grid, "--dir", out)
    rows = list(csv.DictReader((out / "runs.csv").open(encoding="utf-8-sig")))
    assert [(row["variant"], row["seed"]) for row in rows] == [("'=plain", "1"), ("'=plain", "2")]
    finals = [float(row["accuracy"]) for row in rows]
    assert f"| =plain | 2 | {np.mean(finals):.3f} ± {np.std(finals, ddof=1):.3f} |" in first.stdout
    assert len((out / "rounds.csv").read_text().splitlines()) == 1 + 4
    assert '<script src="http' not in (out / "plots.html").read_text()

    told = []
    grid.write_text(GRID + "broken = { methods = 'fedbn' }\n")
    grid.write_text(grid.read_text().replace("[1, 2]", "[1]"))
    with pytest.raises(
        FedledgerError, match=r"1 runs failed.*broken, seed 1: .*needs a model with BatchNorm"
    ):
        run_sweep(grid, out, progress=told.append)
    assert len(told) == 1
    assert f"| =plain | 1 | {finals[0]:.3f} |" in (out / "table.md").read_text()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[grid]\nlerning_rate = [1]", "lerning_rate = 1: unknown setting.*learning_rate"),
        ("[grid]\nepochs = 2", "grid.epochs: Input should be a valid list"),
        ('[grid]\npartition = ["iid", "zipf"]', "partition = zipf: --partition"),
        ("[grid]\nepochs = [1]\n[variants]\na = { epochs = 2 }", "both in"),
        ("[grid]\n" + "".join(f"k{n} = [1, 2]\n" for n in range(99)), "the most is 10000"),
        ('data = "absent.csv"', "absent.csv"),
        ("seeds = [", "cannot read"),
        ("", "it is empty"),
    ],
)
def test_a_wrong_grid_is_refused_before_anything_runs(tmp_path, text, cause):
    (tmp_path / "grid.toml").write_text(text)
    with pytest.raises(FedledgerError, match=cause):
        run_sweep(tmp_path / "grid.toml", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_contributions_of_a_stored_run_agree_with_its_scores(open_run):
    measures = ("--measure", "path-integral", "--measure", "gtg")
    members = json.loads(cli("contributions", "--dir", open_run, *measures, "--json").stdout)
    path, gtg = np.array([list(one["worth"].values()) for one in members["members"]]).T
    assert np.linalg.norm(path - gtg) < 0.1 * np.linalg.norm(path)
    report = json.loads((open_run / "report.json").read_text())
    assert report["fairness"]["selection"] == 1
    assert report["fairness"]["worst_decile"] == min(peer["accuracy"] for peer in report["peers"])


def test_personal_models_a_sensitive_column_and_a_users_own_misbehaviour(tmp_path):
    """The label follows `x` in one group and chance in the other."""
    random, table, task = np.random.default_rng(0), tmp_path / "table.csv", tmp_path / "task"
    rows = [
        (round(x, 3), "ab"[n % 2], "yes" if (random.normal() if n % 2 else x) > 0 else "no")
        for n, x in enumerate(random.normal(size=2000))
    ]
    table.write_text("x,Group,y\n" + "".join(f"{x},{group},{y}\n" for x, group, y in rows))
    init = ("init", task, "--csv", table, "--label", "y", "--sensitive")
    assert "category columns (Group)" in cli(*init, "x", status=1).stderr
    cli(*init, "group")
    (task / "tricks.py").write_text("def Undo(change, round, random, strength): return -change")
    options = (
        "--task",
        task,
        "--data",
        table,
        "--peers",
        5,
        "--rounds",
        3,
        "--set",
        "methods=ditto",
    )
    report = devnet(tmp_path / "run", *options, "--misbehave", "tricks:Undo")
    assert sum(report["fairness"]["equal_opportunity"]) > 0.6
    cheat = report["peers"][-1]
    assert (cheat["behaviour"], cheat["rewards"]) == ("tricks:Undo", cheat["fees"])
    personal = safetensors.torch.load_file(tmp_path / "run" / "personal" / "peer-0.safetensors")
    assert not Task(task).call("build_model").load_state_dict(personal).missing_keys
