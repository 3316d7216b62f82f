"""Each screen on real updates of Fashion-MNIST."""

import numpy as np
import pytest

from devnet.misbehave.tamper import Tampered
from devnet.partition import Partition
from incentives.scores import Refusal, Score
from node.config.settings import load_settings
from node.learning.aggregation.aggregate import AggregationRule, aggregate, first_model
from node.learning.data.samples import LocalData, Samples
from node.learning.model.codec import difference
from node.learning.model.memory import most_bytes, recall, remember
from node.learning.model.network import Network
from node.learning.model.sketch import WIDTH, sketch
from node.learning.tasks.loader import Task, find_task
from node.learning.training.learner import Learner
from node.learning.valuation.validation import judge
from support import TINY_TASK, fashion_folder, write_task


class Group:
    """Eight honest members, some rounds in."""

    def __init__(self, task, path=None, rounds=3, rows=None):
        self.network, self.settings = Network(task, 0), load_settings(task.folder, {})
        self.schema, data = self.network.schema, Samples.load(task, "load_data", path)
        data = data.take(np.arange(rows or len(data)))
        self.shared = Samples.load(task, "load_shared", path) if task.hook("load_shared") else None
        parts = Partition.parse("dirichlet:0.5").deal(len(data), data.classes, 8, 0)
        self.learners = [self.learner(data.take(part)) for part in parts]
        self.state = first_model(self.schema, self.network.read(self.schema.exchanged))
        for number in range(rounds):
            self.old, before = self.updates(number), self.state
            after = aggregate(self.schema, before, self.old, [1] * 8, AggregationRule(0.6))
            self.step = difference(self.schema, before.model.tensors, after.model.tensors)
            seen = [*self.old, self.step]
            self.state = after._replace(memory=remember(self.schema, before.memory, seen, 10))
        self.fresh = self.updates(rounds)

    def learner(self, samples):
        return Learner(
            self.network, self.settings, LocalData.of(samples, self.shared, self.settings)
        )

    def trained(self, *learners, seed=0):
        base = tensors = self.state.model.tensors
        for learner in learners:
            tensors = learner.train(tensors, seed)
        return difference(self.schema, base, tensors)

    def updates(self, seed):
        return [self.trained(learner, seed=seed) for learner in self.learners]

    def noisy(self, update, share):
        random, size = np.random.default_rng(0), sum(own.size for own in update.levels.values())
        deviation = share * update.norm / size**0.5
        moved = {
            name: own * update.scales[name] + random.normal(0, deviation, own.shape)
            for name, own in update.levels.items()
        }
        return difference(self.schema, {name: 0 * own for name, own in moved.items()}, moved)

    def refusals(self, *others):
        updates = [*self.fresh, *others]
        marks = judge(self.learners[0], self.state, updates, [1] * len(updates))
        return [None if isinstance(mark, Score) else mark for mark in marks]


@pytest.fixture(scope="module")
def group():
    return Group(Task(find_task("fashion-mnist")), fashion_folder(), rows=12_000)


def test_replays_and_copies_are_stale_with_or_without_noise(group):
    cheats = [group.step, group.old[3], group.noisy(group.step, 1), group.noisy(group.old[5], 0.3)]
    for cheat in cheats:
        assert group.refusals(cheat) == [None] * 8 + [Refusal.STALE]


def test_exact_copies_are_stale_also_where_the_memorys_rounding_is_coarse():
    digits = Group(Task(find_task("digits")))
    for cheat in (*digits.old, digits.step, digits.noisy(digits.old[0], 0.05)):
        assert digits.refusals(cheat) == [None] * 8 + [Refusal.STALE]


def test_one_update_handed_in_twice_is_refused_twice(group):
    for twin in (group.fresh[7], group.noisy(group.fresh[7], 0.2)):
        assert group.refusals(twin) == [None] * 7 + [Refusal.TWIN] * 2


def test_members_with_the_same_two_classes_are_not_twins(group):
    data = Samples.load(group.network.task, "load_data", fashion_folder())
    halves = np.array_split(np.flatnonzero(data.classes < 2), 2)
    first = Group(group.network.task, fashion_folder(), rounds=0, rows=12_000)
    pair = [first.trained(first.learner(data.take(half))) for half in halves]
    assert first.refusals(*pair) == [None] * 10


def test_training_on_the_shared_set_shows(group):
    own = group.learner(group.learners[1].local_data.train)
    cheat = group.trained(own, group.learner(group.shared), seed=9)
    assert group.refusals(cheat) == [None] * 8 + [Refusal.MEMORISED]


def test_a_backdoor_shows(group):
    own = group.learners[1].local_data.train
    stamped = np.arange(len(own)) % 3 == 0
    poisoned = Tampered.of(own, np.where(stamped, 0, own.classes), stamped)
    assert group.refusals(group.trained(group.learner(poisoned)))[7:] == [None, Refusal.FOREIGN]


def test_a_refused_update_does_not_sway_the_others_scores(group):
    validator = group.learners[0]
    alone = judge(validator, group.state, group.fresh, [1] * 8)
    assert judge(validator, group.state, [*group.fresh, group.step], [1] * 8 + [50])[:8] == alone


def test_the_screens_stay_silent_on_a_model_too_small_to_tell(tmp_path):
    tiny = Group(Task(write_task(tmp_path / "task", TINY_TASK)), rounds=6)
    assert tiny.refusals() == [None] * 8


def test_memory_keeps_the_last_rounds_and_outlasts_an_empty_one(group):
    schema, memory = group.schema, b""
    for _ in range(4):
        memory = remember(schema, memory, group.old, 3)
    assert recall(schema, memory).shape == (24, WIDTH)
    assert remember(schema, memory, [], 3) == memory
    assert len(remember(schema, memory, group.old * 70, 3)) == most_bytes(schema)


def test_a_sketch_keeps_inner_products_and_is_the_same_everywhere():
    levels = {"a": np.arange(70_001) % 601 - 300, "b": np.arange(9000) % 7 - 3}
    levels = {name: own.astype(np.int16) for name, own in levels.items()}
    sketched = sketch(levels, {"a": 0.5, "b": 3.0})
    exact = 0.25 * np.sum(levels["a"] ** 2.0) + 9 * np.sum(levels["b"] ** 2.0)
    assert sketched @ sketched == pytest.approx(exact, rel=0.05)
    assert sketched[[0, 4500, -1]].tolist() == [386.5, -1.0, -3.5]
