"""Sweeps, contributions afterwards, and what a devnet says of fairness, from the command line."""

import csv
import json

import numpy as np
import pytest
import safetensors.torch
from safetensors.numpy import load_file, save_file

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


CLUSTERED = """
import fedledger, torch
from torch import nn
from torch.utils.data import TensorDataset

def build_model():
    return fedledger.Clusters(lambda: nn.Linear(4, 2), 2)

def load_data(path):
    site = int(path.stem)
    x = torch.randn(300, 4, generator=torch.Generator().manual_seed(site))
    return TensorDataset(x, (x[:, site % 2] > 0).long())
"""


def test_ifca_recovers_two_planted_groups(tmp_path):
    task = write_task(tmp_path / "task", CLUSTERED, "methods = 'ifca'\nlearning_rate = 0.5")
    sites = [tmp_path / str(site) for site in range(6)]
    for site in sites:
        site.touch()
    data = [part for site in sites for part in ("--data", site)]
    report = devnet(run := tmp_path / "run", "--task", task, *data, "--rounds", 5)
    files = sorted((run / "personal").iterdir())
    assert [int(load_file(file)["choice"]) for file in files] in ([0, 1] * 3, [1, 0] * 3)
    assert report["fairness"]["worst_decile"] > 0.85
    assert not report["config"]["secure_aggregation"]


def test_a_watermark_proves_a_members_part_in_a_changed_file_and_only_there(tmp_path):
    wide = "nn.Sequential(nn.Linear(4, 128), nn.ReLU(), nn.Linear(128, 128), nn.Linear(128, 2))"
    task = write_task(tmp_path / "task", TINY_TASK.replace("nn.Linear(4, 2)", wide), "epochs = 8")
    run, leak, first = (tmp_path / name for name in ("run", "leak.safetensors", "0.safetensors"))
    devnet(run, "--task", task, "--peers", 3, "--rounds", 6, "--set", "methods=fedipr:3")
    cli("export", "--dir", run, "--out", leak)
    cli("export", "--dir", run, "--out", first, "--round", 0)
    pruned = {
        n: (t * (abs(t) > np.quantile(abs(t), 0.3))).astype("f2")
        for n, t in load_file(leak).items()
    }
    save_file(pruned, leak)

    def look(model, *given, status=0):
        return cli("watermark", "--dir", run, "--model", model, "--json", *given, status=status)

    found = json.loads(look(leak, "--key", run / "keys" / "peer-1.json").stdout)
    assert (found["name"], found["chance"] < 1e-19) == ("peer-1", True)
    assert json.loads(look(leak, "--proof", found["proof"]).stdout) == found
    assert (
        abs(json.loads(look(first, "--proof", found["proof"], status=1).stdout)["matching"] - 128)
        < 40
    )
    assert (
        "not that of a member" in look(leak, "--key", run / "keys" / "owner.json", status=1).stderr
    )
