from dataclasses import replace

import numpy as np
import pytest
import threadpoolctl
import torch
from hypothesis import given
from hypothesis import strategies as st

from devnet.partition import MIN_SAMPLES, Partition
from incentives.shapley import exact_shapley, path_shapley
from node.config.settings import Settings, load_settings
from node.errors import DataError
from node.learning.aggregation.aggregate import first_model
from node.learning.data.batches import Epoch, map_batches
from node.learning.data.samples import LocalData, Samples
from node.learning.evaluation import evaluate, evaluate_holdout
from node.learning.model.codec import decode_update, encode_update
from node.learning.model.network import Network
from node.learning.model.threads import fitting_threads
from node.learning.tasks.loader import Task, find_task, task_files
from node.learning.training.learner import Learner
from node.learning.training.local_round import RoundContext
from node.learning.training.objective import Objective
from node.learning.valuation.game import UpdatePath
from node.learning.valuation.metrics.path_integral import path_integral
from node.learning.valuation.validation import score
from support import ROOT, TINY_TASK, write_task


def test_exact_shapley_of_the_glove_game():
    values = exact_shapley(3, lambda players: float(0 in players and len(players) > 1))
    assert values == pytest.approx([2 / 3, 1 / 6, 1 / 6])


def test_points_are_added_until_the_values_sum_to_the_gain():
    asked = []

    def slopes(ts, weights):
        asked.extend(ts)
        return np.array([-7 * ts**6 @ weights])

    assert path_shapley(slopes, gain=1.0) == pytest.approx([1.0])
    assert len(asked) == 2 + 4


@pytest.mark.parametrize("seed", [0, 1])
def test_path_integral_is_within_two_percent_of_exact_enumeration(seed):
    task = Task(find_task("digits"))
    network, settings = Network(task, seed), load_settings(task.folder, {})
    data, shared = (Samples.load(task, hook, None) for hook in ("load_data", "load_shared"))
    schema = network.schema
    base = first_model(schema, network.read(schema.exchanged)).model
    parts = Partition.parse("dirichlet:0.5").deal(len(data), data.classes, 9, seed)
    learners = [
        Learner(network, settings, LocalData.of(data.take(p), None, settings)) for p in parts
    ]
    trained = [learner.train(base.tensors, seed) for learner in learners] + [base.tensors]
    trained[0] = {name: 2 * base.tensors[name] - value for name, value in trained[0].items()}
    updates = [
        decode_update(schema, base.tensors, encode_update(schema, base.tensors, one))
        for one in trained
    ]
    game, objective = (
        UpdatePath(network, base, updates, [*map(len, parts), 100]),
        Objective(network),
    )
    values, start = game.values(objective, shared, 64, path_integral)

    def worth(players):
        moved = {name: tensor.copy() for name, tensor in base.tensors.items()}
        for player in players:
            for name, scale in updates[player].scales.items():
                moved[name] += game.factors[player] * scale * updates[player].levels[name]
        network.write(moved)
        return start - evaluate(objective, [shared], 1000).loss

    exact = exact_shapley(10, worth)
    assert np.linalg.norm(values - exact) < 0.02 * np.linalg.norm(exact)
    assert values[0] < 0
    assert values[-1] == 0


def test_stale_batchnorm_statistics_do_not_sway_scores():
    task = Task(ROOT / "examples" / "cnn")
    network, settings = (
        Network(task, 0),
        Settings(batch_size=16, holdout_limit=129, eval_batch_size=64),
    )
    learner = Learner(
        network, settings, LocalData.of(Samples.load(task, "load_data", None), None, settings)
    )
    base = first_model(network.schema, network.read(network.schema.exchanged)).model
    update = decode_update(network.schema, base.tensors, learner.update(base, 0))
    stale = replace(base, tensors={**base.tensors, "4.running_mean": np.full(32, 50, np.float32)})
    (fresh,) = score(learner, base, [update], [1])
    assert score(learner, stale, [update], [1]) == [fresh]
    assert fresh.holdout > 10_000


def test_a_member_with_the_federations_own_class_shares_trains_on_the_plain_loss(tmp_path):
    network = Network(Task(write_task(tmp_path / "task", TINY_TASK)), 0)
    batch, classes = (torch.ones(2, 4), torch.tensor([0, 1])), np.repeat([0, 1], [899, 99])
    plain = Objective(network)(batch).item()
    assert Objective(network, classes, (9, 1))(batch).item() == pytest.approx(plain)
    logits = network.module(batch[0]) + torch.tensor([0.9, 0.1]).log()
    adjusted = torch.nn.functional.cross_entropy(logits, batch[1]).item()
    assert Objective(network, classes, (1, 1))(batch).item() == pytest.approx(adjusted)


def test_a_class_beyond_the_models_outputs_is_named(tmp_path):
    network = Network(Task(write_task(tmp_path / "task", TINY_TASK)), 0)
    with pytest.raises(DataError, match="class 2"):
        Objective(network, np.array([1, 2]), (1, 1))((torch.ones(2, 4), torch.tensor([1, 2])))


def test_mixed_precision_computes_in_bfloat16_and_keeps_float32_weights(tmp_path):
    task = Task(write_task(tmp_path / "task", TINY_TASK))
    network, seen = Network(task, 0), set()
    network.module.register_forward_hook(lambda _, __, output: seen.add(output.dtype))
    local_data = LocalData.of(Samples.load(task, "load_data", None), None, Settings())
    learner = Learner(network, Settings(epochs=3), local_data, mixed_precision=True)
    first = network.read(network.schema.exchanged)
    trained = learner.train(first, 0)
    assert seen == {torch.bfloat16}
    assert trained["weight"].dtype == np.float32
    assert evaluate_holdout(learner, trained, 1).loss < evaluate_holdout(learner, first, 1).loss


@pytest.fixture(scope="module")
def mlp():
    return Network(Task(find_task("fashion-mnist")), 0)


def test_quicker_products_keep_float32s_precision_and_leave_torchs_setting_alone(mlp):
    images = torch.randn(700, 784, generator=torch.Generator().manual_seed(0))
    samples, layer = Samples(torch.utils.data.TensorDataset(images), np.arange(700)), mlp.module[1]
    before = torch.backends.mkldnn.matmul.fp32_precision
    outputs = torch.cat(map_batches(lambda batch, _: layer(batch[0]), mlp, samples, 256))
    exact = images.double() @ layer.weight.double().T + layer.bias
    assert (outputs - exact).abs().max() < 1e-4  # bfloat16 is off by 1e-2.
    assert torch.backends.mkldnn.matmul.fp32_precision == before


@pytest.mark.parametrize(("task", "threads"), [("digits", 1), ("fashion-mnist", 3)])
def test_only_a_small_model_loses_torchs_threads_and_all_come_back(task, threads):
    def counts():
        pools = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
        return torch.get_num_threads(), {pool["num_threads"] for pool in pools}

    schema, usual = Network(Task(find_task(task)), 0).schema, torch.get_num_threads()
    torch.set_num_threads(3)
    with threadpoolctl.threadpool_limits(2, "blas"):
        with fitting_threads(schema):
            within = counts()
        after = counts()
    torch.set_num_threads(usual)
    assert (within, after) == ((threads, {1}), (3, {2}))


@given(size=st.integers(2, 200), batch_size=st.integers(2, 70))
def test_an_epoch_has_every_sample_once_and_no_batch_of_one(mlp, size, batch_size):
    samples = Samples(torch.utils.data.TensorDataset(torch.arange(size)), np.arange(size))
    epoch = Epoch(mlp, samples, batch_size, np.random.default_rng(0))
    batches = [batch[0].tolist() for batch in epoch]
    assert sorted(row for batch in batches for row in batch) == list(range(size))
    assert len(batches) == len(epoch)
    assert min(map(len, batches)) > 1


@given(
    st.sampled_from(["iid", "dirichlet:0.01", "dirichlet:5", "labels:2"]),
    st.integers(5, 40),
    st.integers(0, 99),
)
def test_a_partition_deals_each_sample_once_and_leaves_nobody_short(text, peers, seed):
    classes = np.arange(1000) % 10
    parts = Partition.parse(text).deal(1000, classes, peers, seed)
    assert sorted(np.concatenate(parts)) == list(range(1000))
    assert min(map(len, parts)) >= MIN_SAMPLES
    if text == "labels:2":
        assert {len(set(classes[part])) for part in parts} == {2}


def test_the_task_hash_ignores_line_endings_and_data_but_not_code_or_assets(tmp_path):
    folder = write_task(tmp_path / "task", TINY_TASK)
    before = task_files(folder)
    (folder / "task.py").write_bytes(TINY_TASK.replace("\n", "\r\n").encode())
    (folder / "patients.csv").write_text("private")
    assert task_files(folder) == before
    (folder / "assets").mkdir()
    (folder / "assets" / "shared.csv").write_text("1")
    (folder / "helper.py").write_text("")
    assert task_files(folder).keys() - before.keys() == {"assets/shared.csv", "helper.py"}


def test_the_rate_falls_with_the_rounds_and_each_gradient_is_clipped(tmp_path):
    network = Network(Task(write_task(tmp_path / "task", TINY_TASK)), 0)
    chosen = {"learning_rate": 2, "learning_rate_decay": 0.75, "gradient_clip": 0.01}
    settings = Settings(rounds=4, batch_size=600, **chosen)
    data = LocalData.of(Samples.load(network.task, "load_data", None), None, settings)
    start, learner = network.read(network.schema.exchanged), Learner(network, settings, data)
    for number, rate in ((1, 2), (3, 1), (4, 0.5)):
        trained = learner.train(start, 0, RoundContext(number))
        moved = np.concatenate([(trained[name] - start[name]).ravel() for name in start])
        assert np.linalg.norm(moved) == pytest.approx(0.01 * rate, rel=1e-3)
