"""`fedledger devnet`, end to end."""

import json
import runpy
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

import fedledger
from support import OPEN, ROOT, TINY_TASK, anvil, cli, devnet, fashion_folder, write_task


def models(report):
    return [round_["model"] for round_ in report["rounds"]]


def share_of(report, *behaviours):
    pay = [(peer["behaviour"], int(peer["rewards"])) for peer in report["peers"]]
    return sum(amount for kind, amount in pay if kind in behaviours) / sum(a for _, a in pay)


def exported(run, task, out):
    cli("export", "--dir", run, "--out", out)
    cli("audit", "--dir", run, "--model", out)
    code = runpy.run_path(str(task / "task.py"))
    model = code["build_model"]()
    model.load_state_dict(load_file(out), strict=True)
    return model.eval(), code


def test_the_default_learns_digits_and_pays_everyone(default_run):
    report = json.loads((default_run / "report.json").read_text())
    assert report["rounds"][-1]["accuracy"] >= 0.93
    assert report["model"] == models(report)[-1]
    assert [round_["round"] for round_ in report["rounds"]] == list(range(1, 11))
    assert all(round_["updates"] == 8 and round_["gas"] > 2 * 21_000 for round_ in report["rounds"])
    pay = [int(peer["rewards"]) for peer in report["peers"]]
    assert max(pay) < 1.5 * min(pay)
    assert sum(pay) == pytest.approx(10 * 1000 * 10**18, rel=0.01)


def test_the_seed_alone_fixes_the_models(tmp_path):
    options = ["--rounds", 3, "--peers", 7, "--partition", "labels:2", "--misbehave", "crash=1"]
    one, two = (devnet(tmp_path / f"{n}", *options, "--seed", 5, "--workers", n) for n in (1, 2))
    other = devnet(tmp_path / "other", *options, "--seed", 6)
    assert models(one) == models(two)
    assert [peer["rewards"] for peer in one["peers"]] == [peer["rewards"] for peer in two["peers"]]
    assert [r["loss"] for r in other["rounds"]] != [r["loss"] for r in one["rounds"]]


def test_the_seed_alone_does_not_open_the_blobs(tmp_path):
    keys = set()
    for number in (1, 2):
        task = write_task(
            tmp_path / f"task{number}", TINY_TASK.replace("seed(1)", f"seed({number})")
        )
        devnet(tmp_path / f"run{number}", "--task", task, "--peers", 2, "--rounds", 1)
        keys.add((tmp_path / f"run{number}" / "federation.key").read_bytes())
    assert len(keys) == 2


def test_fashion_mnist_with_and_without_misbehaviour(tmp_path):
    options = ["--task", "fashion-mnist", "--data", fashion_folder(), "--peers", 10, "--rounds", 10]
    options += ["--partition", "dirichlet:0.5"]
    clean = devnet(tmp_path / "clean", *options)
    hostile = devnet(
        tmp_path / "hostile", *options, "--misbehave", "sign-flip=2,free-ride=1,crash=1"
    )
    assert clean["rounds"][-1]["accuracy"] >= 0.84
    assert hostile["rounds"][-1]["accuracy"] >= clean["rounds"][-1]["accuracy"] - 0.02
    assert share_of(hostile, "sign-flip", "free-ride") < 0.02
    assert [round_["updates"] for round_ in hostile["rounds"]][:4] == [10, 9, 9, 8]
    assert hostile["peers"][-1]["status"] == "dormant"
    assert (
        "10 gradients"
        in cli("audit", "--dir", tmp_path / "hostile", "--data", fashion_folder()).stdout
    )


def test_label_flippers_are_not_paid_and_the_python_api_runs_a_devnet(tmp_path):
    report = fedledger.run_devnet(rounds=6, misbehave={"label-flip": 2}, dir=tmp_path / "run")
    assert report.rounds[-1].accuracy > 0.9
    assert share_of(report.model_dump(), "label-flip") < 0.02
    with pytest.raises(fedledger.FedledgerError, match=r"^setting epochs = 0"):
        fedledger.run_devnet(settings={"epochs": 0}, dir=tmp_path / "other")


def test_anvil_and_kubo_give_the_same_models_as_the_built_in_chain_and_store(tmp_path, kubo):
    options = ["--rounds", 2, "--peers", 5, "--misbehave", "crash=1"]
    with anvil() as url:
        outside = devnet(tmp_path / "outside", *options, "--rpc", url, "--ipfs", kubo.url)
        kubo("repo", "gc")
        archive = tmp_path / "run.zip"
        cli("export", "--dir", tmp_path / "outside", "--archive", archive)
        audited = cli("audit", "--archive", archive, "--dir", tmp_path / "outside", "--rpc", url)
        assert f"confirmed by {url}" in audited.stdout
        assert "2 aggregates" in audited.stdout
    inside = devnet(tmp_path / "inside", *options)
    assert [one["loss"] for one in outside["rounds"]] == [one["loss"] for one in inside["rounds"]]
    assert not any((tmp_path / "outside" / "blocks").iterdir())


def test_open_rounds_have_the_same_cids_on_anvil_and_kubo(tmp_path, kubo):
    options = ["--rounds", 2, "--peers", 5, "--misbehave", "crash=1", *OPEN]
    with anvil() as url:
        outside = devnet(tmp_path / "outside", *options, "--rpc", url, "--ipfs", kubo.url)
    assert models(outside) == models(devnet(tmp_path / "inside", *options))


def test_a_batchnorm_model_trains_and_its_export_loads_strictly(tmp_path):
    task = ROOT / "examples" / "cnn"
    report = devnet(tmp_path / "run", "--task", task, "--peers", 5, "--partition", "dirichlet:1")
    model, code = exported(tmp_path / "run", task, tmp_path / "model.safetensors")
    images, labels = code["load_data"](None).tensors
    assert report["rounds"][-1]["accuracy"] > 0.93
    assert (model(images).argmax(1) == labels).float().mean() > 0.93
    assert model[1].num_batches_tracked > 50
    assert torch.allclose(model[1].running_mean, model[0](images).mean((0, 2, 3)), atol=0.05)


UNUSUAL_TASK = """
import torch
from torch import nn

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(6, 16)
        self.mix = nn.Linear(16, 16).requires_grad_(False)
        self.gain = nn.Parameter(torch.ones(16, dtype=torch.bfloat16))
        self.unused = nn.Parameter(torch.zeros(()))
        self.head = nn.Linear(16, 6, bias=False)
        self.head.weight = self.embed.weight
        self.register_buffer("steps", torch.tensor(0))
        self.register_buffer("mask", torch.tensor([0.0] * 5 + [-torch.inf]))

    def forward(self, token):
        return self.head(self.mix(self.embed(token)) * self.gain) + self.mask

def build_model():
    print("a task may print")
    return Model()

def load_data(path):
    return [{"token": n % 5, "labels": (n + 1) % 5} for n in range(400)]

def train(model, batches, loss):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for batch in batches:
        optimizer.zero_grad()
        loss(batch).backward()
        optimizer.step()
    model.steps += 1
"""


def test_dict_batches_own_loop_tied_and_frozen_weights_and_odd_buffers(tmp_path):
    task = write_task(tmp_path / "task", UNUSUAL_TASK, "batch_size = 8\nrounds = 3")
    report = devnet(tmp_path / "run", "--task", task, "--peers", 4, "--mixed-precision")
    model, _ = exported(tmp_path / "run", task, tmp_path / "model.safetensors")
    assert report["rounds"][-1]["accuracy"] == 1
    assert model(torch.arange(5)).argmax(1).tolist() == [1, 2, 3, 4, 0]
    assert model.steps == 3


def test_the_tasks_own_loss_metric_forward_and_optimiser_are_used(tmp_path):
    hooks = """
def forward(model, batch):
    return model(batch[0])[:, 0], batch[0].sum(1)

def loss(output, target):
    return (output - target).abs().mean()

def metric(outputs, targets):
    return 100 - (outputs - targets).abs().max()

def build_optimizer(parameters):
    return torch.optim.SGD(parameters, lr=0.03)
"""
    task = write_task(tmp_path / "task", TINY_TASK + hooks, "learning_rate = 1e-9\nbatch_size = 8")
    assert (
        99 < devnet(tmp_path / "run", "--task", task, "--peers", 2)["rounds"][-1]["accuracy"] <= 100
    )


@pytest.mark.parametrize("options", [(), OPEN], ids=["secure", "open"])
def test_lora_moves_only_the_adapters(tmp_path, options):
    task, data = ROOT / "examples" / "lora", tmp_path / "reviews.jsonl"
    subprocess.run([sys.executable, task / "make_data.py", data], check=True)
    report = devnet(tmp_path / "run", "--task", task, "--data", data, "--peers", 4, *options)
    model, code = exported(tmp_path / "run", task, tmp_path / "model.safetensors")
    batch = code["collate"](code["load_data"](data)[::5])
    assert report["rounds"][-1]["accuracy"] > 0.9
    assert (model(**batch).logits.argmax(1) == batch["labels"]).float().mean() > 0.9
    stored = sum(path.stat().st_size for path in (tmp_path / "run" / "blocks").glob("*/*"))
    whole = (tmp_path / "model.safetensors").stat().st_size
    assert stored / len(report["rounds"]) < whole / 10
    if options == OPEN:
        assert stored < whole / 20

    from peft import PeftModel
    from transformers import AutoModelForSequenceClassification

    cli("export", "--dir", tmp_path / "run", "--format", "peft", "--out", tmp_path / "adapter")
    assert sum(path.stat().st_size for path in (tmp_path / "adapter").iterdir()) < 200_000
    pretrained = AutoModelForSequenceClassification.from_pretrained(code["BASE"], num_labels=2)
    adapted = PeftModel.from_pretrained(pretrained, tmp_path / "adapter")
    assert adapted(**batch).logits.allclose(model.eval()(**batch).logits, atol=1e-5)
