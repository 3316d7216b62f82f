"""Tasks as people write them, through the devnet."""

import pytest

from support import TINY_TASK, cli, devnet, write_task

FINDINGS = """
def build_model():
    return nn.Linear(4, 3)

def load_data(path):
    x = torch.randn(600, 4, generator=torch.Generator().manual_seed(1))
    return TensorDataset(x, (x[:, :3] > 0.5).float())
"""
SCHEDULE = """
CALLS = []

def build_optimizer(parameters, round):
    CALLS.append(round)
    assert CALLS == list(range(1, round + 1)), CALLS
    return torch.optim.SGD(parameters, 0.5**round)

def metric(outputs, targets, round):
    return {"rounds_seen": round}
"""
GROWING = """
class Growing(nn.Linear):
    def forward(self, x):
        self.seen = x.detach().mean(0)
        return super().forward(x)

def build_model():
    model = Growing(4, 2)
    model.register_buffer("seen", torch.zeros(0))
    return model
"""


def options(folder, code):
    task = write_task(folder / "task", TINY_TASK + code, "batch_size = 16\nlearning_rate = 0.3")
    return "--task", task, "--peers", 4, "--rounds", 3


def test_several_findings_a_sample_are_learnt_as_labels(tmp_path):
    last = devnet(tmp_path / "run", *options(tmp_path, FINDINGS))["rounds"][-1]
    assert last["metric"] == "label_accuracy"
    assert last["accuracy"] == last["metrics"]["label_accuracy"] > 0.92


def test_hooks_get_the_round_and_each_peer_has_its_own_variables(tmp_path):
    rounds = devnet(tmp_path / "run", *options(tmp_path, SCHEDULE))["rounds"]
    assert [one["metrics"] for one in rounds] == [{"rounds_seen": n} for n in (1, 2, 3)]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (
            "def loss(output, target):\n    return output.sum() * 0 / 0",
            "round 1: the training loss is NaN, so nothing is submitted",
        ),
        (GROWING, "seen changed its shape from (0,) to (4,)"),
    ],
)
def test_a_task_that_cannot_train_is_told_why(tmp_path, code, cause):
    arguments = options(tmp_path, code)
    assert cause in cli("devnet", "--dir", tmp_path / "run", *arguments, status=1).stderr
