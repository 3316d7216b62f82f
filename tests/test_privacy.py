"""That the stated ε is true: the accountant, and what one sample can do to a model."""

import numpy as np
import pytest
import torch

from node.config.settings import load_settings
from node.errors import ConfigError
from node.learning.data.samples import LocalData, Samples, load_shared
from node.learning.model.network import Network
from node.learning.tasks.loader import Task
from node.learning.training.accountant import epsilon_of, noise_for
from node.learning.training.learner import Learner
from support import write_task

TASK = """
import torch
from torch import nn
from torch.utils.data import TensorDataset

class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function

class Remembering(nn.Module):
    last = 0
    def forward(self, x):
        x, self.last = x + self.last, x.detach().mean()
        return x

class Reusing(nn.Linear):
    def forward(self, x):
        return super().forward(x) * self.weight.mean()

SQUARE, TIED = nn.Linear(8, 8), nn.Linear(8, 8)
TIED.weight = SQUARE.weight

def build_model():
    return nn.Sequential(LAYERS)

def load_data(path, seed=1):
    x = torch.randint(12, (64, 20), generator=torch.Generator().manual_seed(seed))
    return TensorDataset(x, x[:, 0] % 2)

def load_shared(path):
    return load_data(path, 2)
"""
FLAT = "nn.Embedding(12, 3), nn.Flatten(), nn.Linear(60, 8), {}, nn.Linear(8, 2)"
TIME_AS_BATCH = (
    "nn.Embedding(12, 3), nn.Flatten(0, 1), nn.Linear(3, 2), "
    "Apply(lambda x: x.view(-1, 20, 2).sum(1))"
)


def learner(folder, layers):
    task = Task(write_task(folder / "task", TASK.replace("LAYERS", layers)))
    settings, data = (
        load_settings(task.folder, {"epsilon": 1}),
        Samples.load(task, "load_data", None),
    )
    return Learner(Network(task, 0), settings, LocalData(data, data, load_shared(task, None)))


@pytest.mark.parametrize(
    ("batches", "steps", "noise", "epsilon"),
    [
        (29, 290, 0.824, 7.97675),
        (3, 30, 2.157, 7.99205),
        (57, 1140, 4.426, 0.99828),
        (1, 4, 7.978, 1.99923),
        (196, 9800, 11.381, 0.29950),
        (13, 2600, 1.678, 29.92946),
    ],
)
def test_the_accountant_agrees_with_googles_and_never_claims_less(batches, steps, noise, epsilon):
    """Each ε is from dp-accounting 0.7.0: PLDAccountant(REPLACE_ONE), Poisson sampling, δ = 1e-5.
    That package pins older versions of our libraries, so it cannot be installed beside them."""
    ours = epsilon_of(noise, 1e-5, 1 / batches, steps, at_most=1.1 * epsilon)
    assert epsilon * 0.999 <= ours <= epsilon * 1.01
    assert noise <= noise_for(epsilon, 1e-5, 1 / batches, steps) * 1.001 <= noise * 1.01


@pytest.mark.parametrize(
    "layers",
    [
        FLAT.format("nn.GroupNorm(2, 8), nn.ReLU(inplace=True)"),
        FLAT.format("Apply(lambda x: x if x.sum() > 0 else -x)"),
        TIME_AS_BATCH,
    ],
    ids=["in place", "branching", "time as batch"],
)
def test_one_sample_moves_the_clipped_sum_by_no_more_than_the_bound(tmp_path, layers):
    trainer = learner(tmp_path, layers)
    gradients, samples = trainer.check_privacy(), trainer.local_data.train

    def clipped(count):
        sums = gradients.clipped_sum(samples.take(np.arange(count)), 0.01)
        return torch.cat([one.flatten() for one in sums])

    moves = [float((clipped(count + 1) - clipped(count)).norm()) for count in range(8)]
    assert moves == pytest.approx([0.01] * 8, rel=1e-3)


@pytest.mark.parametrize(
    "layers",
    [
        FLAT.format("nn.ReLU(inplace=True)"),
        FLAT.format("SQUARE, nn.Tanh(), SQUARE"),
        FLAT.format("SQUARE, nn.Tanh(), TIED"),
        FLAT.format("SQUARE, Apply(lambda x: x + SQUARE.weight.sum(0))"),
        FLAT.format("Reusing(8, 8)"),
        FLAT.format("nn.Linear(8, 8, bias=False), nn.Linear(8, 8).requires_grad_(False)"),
        FLAT.format("Apply(lambda x: x * (x[:, :1] + 0.8).log())"),
        TIME_AS_BATCH,
    ],
    ids=["plain", "twice", "tied", "read", "subclass", "frozen", "NaN", "time as batch"],
)
@pytest.mark.parametrize("bound", [0.5, 100])
def test_the_clipped_sum_is_that_of_each_samples_own_gradient(tmp_path, layers, bound):
    trainer = learner(tmp_path, layers)
    samples, objective = trainer.local_data.train, trainer.plain_objective(1)
    rows = []
    for batch in (samples.batch(row[None]) for row in samples.rows):
        own = torch.autograd.grad(objective(batch), trainer.network.parameters)
        rows.append(torch.cat([one.flatten() for one in own]))
    finite = [row for row in rows if row.isfinite().all()]
    assert (len(finite) < len(rows)) == ("log" in layers)
    expected = sum(row * min(1, bound / float(row.norm())) for row in finite)
    sums = trainer.check_privacy().clipped_sum(samples, bound)
    torch.testing.assert_close(
        torch.cat([one.flatten() for one in sums]), expected, rtol=1e-4, atol=1e-4
    )


@pytest.mark.parametrize(
    "layers",
    [
        FLAT.format("nn.Unflatten(1, (2, 4)), nn.BatchNorm1d(2, affine=False), nn.Flatten()"),
        FLAT.format("nn.BatchNorm1d(8).requires_grad_(False)"),
        FLAT.format("nn.BatchNorm1d(8, track_running_stats=False)"),
        FLAT.format("Apply(lambda x: x - x.mean(0))"),
        FLAT.format("Remembering()"),
        FLAT.format("nn.ReLU()").replace("(12, 3)", "(12, 3, max_norm=0.5)"),
    ],
    ids=["no affine", "frozen", "no statistics", "own centring", "own memory", "max_norm"],
)
def test_a_model_that_lets_samples_mix_or_leave_a_trace_is_refused(tmp_path, layers):
    with pytest.raises(ConfigError, match="epsilon cannot be used with this model"):
        learner(tmp_path, layers).check_privacy()
