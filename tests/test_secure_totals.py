"""What members add up besides their updates: the evaluation, class shares and a table's scales."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from fedledger import Federation, init_task, run_devnet
from fedledger.blocking import wait_for
from node.learning.evaluation.metrics import metrics_for
from node.learning.model.schema import Joined
from node.learning.training.predictions import interpret
from node.secure.totals import NO_EVALUATION, Evaluation, Shape, Totals, masked_word
from node.storage.blob_store import BlobStore
from node.storage.home import Home
from support import TINY_TASK, write_task

CASES = {
    "two classes": lambda y: (y + torch.randn(600) - 0.7, y.long()),
    "labels": lambda y: (y[:, None] + torch.randn(600, 3), y[:, None].expand(600, 3).long()),
    "classes": lambda y: (torch.randn(600, 5), torch.randint(5, (600,))),
    "numbers": lambda y: (1e5 * (y + torch.randn(600) / 3), 1e5 * y),
    "small numbers": lambda y: (1e-3 * (y + torch.randn(600) / 3), 1e-3 * y),
    "pixels": lambda y: (torch.randn(600, 3, 2, 2), torch.randint(3, (600, 2, 2))),
}


@pytest.mark.parametrize("case", CASES)
def test_members_totals_give_the_metrics_of_their_pooled_samples(case):
    torch.manual_seed(0)
    _, logits, target = prediction = interpret(*CASES[case](torch.rand(600).round()), False)
    chosen, words = metrics_for(prediction), 0
    for rows in torch.arange(600).tensor_split([7, 400]):
        figures = np.concatenate(chosen.rows(chosen.keep(logits[rows], target[rows]), exact=False))
        own = Totals.of(chosen.family, len(rows), 0.5 * len(rows), figures, np.zeros(0))
        words += own.words(own.shape, 1 / 3)
    found = Evaluation.decode(Totals.from_words(own.shape, words).evaluation())
    assert found[:3] == (3, 600, 0.5)
    assert found.metrics == pytest.approx(chosen.compute(*chosen.keep(logits, target)), abs=0.002)


@given(
    st.integers(0, 11), st.sampled_from([0, 1, 2, 3, 4, 6, 128, 256]), st.integers(0, 3), st.data()
)
def test_any_totals_give_an_evaluation_or_none_and_usable_shares(family, figures, classes, data):
    shape = Shape(family, figures, classes)
    random = np.random.default_rng(data.draw(st.integers(0, 99)))
    words = random.integers(-(2**63), 2**63, shape.words) >> data.draw(st.sampled_from([0, 56, 63]))
    totals = Totals.from_words(shape, words)
    word = totals.evaluation()
    assert (Evaluation.decode(word) is None) == (word == NO_EVALUATION)
    assert masked_word(b"key", b"model", masked_word(b"key", b"model", word)) == word
    assert not totals.class_shares or sum(totals.class_shares) == pytest.approx(1)


@given(st.lists(st.integers(0, 5), max_size=6), st.integers(0, 20), st.integers(0, 20))
def test_joined_tensors_read_like_one(sizes, start, length):
    parts = [np.arange(size) + 10 * n for n, size in enumerate(sizes)]
    whole = np.concatenate([np.zeros(0), *(n * part for n, part in enumerate(parts))])
    piece = slice(start, start + length)
    assert Joined(parts, range(len(parts)))[piece].tolist() == whole[piece].tolist()


def test_the_evaluation_follows_the_test_set_and_is_not_public(default_run, served):
    federation = Federation.open(default_run)
    found = federation.evaluations()
    assert [(one.round, one.members) for one in found] == [(number, 8) for number in range(10)]
    points = served.get("/v1/curve").json()["rounds"]
    assert points[8]["federation"] == found[9].model_dump()
    assert found[9].metrics["accuracy"] == pytest.approx(points[8]["accuracy"], abs=0.05)
    assert found[0].loss == pytest.approx(np.log(10), rel=0.05)
    word = federation._read(lambda ledger: ledger.settled[-1].outcome.evaluation)
    assert Evaluation.decode(word) != tuple(dict(found[9]).values())[1:]


def test_without_a_shared_set_the_classes_are_counted_over_all_members(tmp_path):
    task = write_task(tmp_path / "task", TINY_TASK.replace("x.sum(1) > 0", "x[:, 0] > 0.84"))
    run = tmp_path / "run"
    run_devnet(task, peers=4, rounds=2, partition="dirichlet:1", dir=run)
    ledger, store = Federation.open(run)._read(lambda one: one), Home(run).store(None)
    blobs = BlobStore(store.get(ledger.charter), Home(run).key(), store)
    assert blobs.charter.settings.class_shares == ()
    shares = wait_for(blobs.read_model(ledger.model)).class_shares
    assert shares == pytest.approx((0.8, 0.2), abs=0.04)


def test_a_tables_scale_comes_from_all_sites(tmp_path):
    random, sites = np.random.default_rng(0), [tmp_path / f"{n}.csv" for n in range(4)]
    for path, mean in zip(sites, (30, 60, 60, 70), strict=True):
        ages = random.normal(mean, mean / 2 - 12, 200)
        lines = (f"{age:.1f},{age + random.normal(0, 9) > 45}" for age in ages)
        path.write_text("\n".join(["age,ill", *lines]))
    age = init_task(tmp_path / "task", sites[0], "ill", categorical=["ill"]).table.columns[0]
    run_devnet(tmp_path / "task", data=sites, dir=tmp_path / "run")
    Federation.open(tmp_path / "run").export(tmp_path / "model")
    model = load_file(tmp_path / "model")
    assert age.mean + age.deviation * float(model["0.centre"]) == pytest.approx(55, abs=6)
    assert age.deviation < 4 < 12 < age.deviation * float(model["0.log_scale"].exp()) < 30
