"""Each method against its formula, and through the real protocol."""

import asyncio
import copy
import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy

from incentives.fairness import correlation, jain, opportunity_gaps, worst_decile
from node.audit.auditor import AuditOptions, audit
from node.config.choices import COMPRESSIONS, CONTRIBUTION_METRICS, SERVER_OPTIMIZERS
from node.config.settings import load_settings
from node.errors import BudgetSpentError, ConfigError, TaskError
from node.learning.aggregation.aggregate import (
    AggregationRule,
    aggregate,
    check_moments,
    check_step,
    first_model,
)
from node.learning.data.samples import LocalData, Samples, load_shared
from node.learning.evaluation import evaluate
from node.learning.model.codec import decode_update, encode_update, update_size
from node.learning.model.network import Network
from node.learning.model.schema import Schema, TensorSpec
from node.learning.tasks.loader import Task
from node.learning.training.learner import Learner, check_choices
from node.learning.training.local_round import RoundContext, load_kept
from node.learning.training.methods.spread import crowding
from node.learning.training.objective import Objective
from node.learning.training.privacy import Budget
from node.learning.valuation.game import UpdatePath
from node.learning.valuation.validation import judge
from p2p.errors import MalformedError
from scripted import make_peers, run_until, scripted
from support import write_task

TASK = """
import torch
from torch import nn
from torch.utils.data import TensorDataset

def build_model():
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))

def load_data(path, seed=1, count=240):
    x = torch.randn(count, 4, generator=torch.Generator().manual_seed(seed))
    return TensorDataset(x, x[:, :3].argmax(1))

def load_shared(path):
    return load_data(path, 2, 64)

def halved(turn, train):
    train()
    turn.scale_change(0.5)

def first_only(cohort):
    return [1] + [0] * (len(cohort.weights) - 1)

def alone(match):
    return [match.worth({player}) for player in range(match.players)]
"""
NORMED = TASK.replace("nn.Tanh()", "nn.BatchNorm1d(8), nn.Tanh()")
RATE = 0.1
PAIR = Schema(
    tensors=(
        TensorSpec(name="a", dtype="float32", shape=(2, 3), role="parameter"),
        TensorSpec(name="b", dtype="float32", shape=(4,), role="parameter"),
    )
)


class Lab:
    """Whole-batch gradient descent, which a few lines of torch can repeat."""

    def __init__(self, folder, code=TASK):
        self.folder, self.task = folder, Task(write_task(folder / "task", code))
        self.network = Network(self.task, 0)
        self.pristine = copy.deepcopy(self.network.module)
        self.data, self.shared = (
            Samples.load(self.task, "load_data", None),
            load_shared(self.task, None),
        )
        self.start = self.network.read(self.network.schema.exchanged)

    def learner(self, rows=range(240), **chosen):
        given = {"batch_size": 999, "epochs": 3, "learning_rate": RATE}
        settings, own = (
            load_settings(self.task.folder, given | chosen),
            self.data.take(np.array(rows)),
        )
        return Learner(self.network, settings, LocalData(own, own, self.shared))

    def descend(self, start, rows=range(240), steps=3, extra=lambda name, value: 0, only=""):
        model, (x, y) = copy.deepcopy(self.pristine), self.data.batch(np.array(rows))
        model.load_state_dict({name: torch.tensor(value) for name, value in start.items()})
        for _ in range(steps):
            model.zero_grad()
            cross_entropy(model(x), y).backward()
            for name, own in model.named_parameters():
                if name.startswith(only):
                    own.data -= RATE * (own.grad + torch.tensor(extra(name, own.detach().numpy())))
        return {name: own.numpy() for name, own in model.state_dict().items()}

    def place(self, name, number=1):
        return RoundContext(number, state_file=self.folder / name)


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


def assert_same(ours, theirs, tolerance=1e-5):
    for name in theirs:
        np.testing.assert_allclose(ours[name], theirs[name], atol=tolerance, err_msg=name)


def flat(tensors):
    return np.concatenate([np.ravel(tensors[name]) for name in sorted(tensors)])


def test_fedprox_pulls_towards_the_base_model(lab):
    wanted = lab.descend(lab.start, extra=lambda name, value: 2 * (value - lab.start[name]))
    assert_same(lab.learner(methods="fedprox:2").train(lab.start, 0), wanted)
    assert np.abs(flat(wanted) - flat(lab.descend(lab.start))).max() > 1e-3


def test_fednova_gives_the_papers_normalised_average(lab):
    parts, changes, normalised = (range(60), range(60, 240)), 0, 0
    for rows, share in zip(parts, (0.25, 0.75), strict=True):
        place = RoundContext(weight=len(rows), weights=(60, 180))
        ours = lab.learner(rows, methods="fednova", batch_size=30, epochs=1).train(
            lab.start, 0, place
        )
        plain = lab.learner(rows, batch_size=30, epochs=1).train(lab.start, 0)
        changes += share * (flat(ours) - flat(lab.start))
        normalised += share * (flat(plain) - flat(lab.start)) / (len(rows) / 30)
    np.testing.assert_allclose(changes, (0.25 * 2 + 0.75 * 6) * normalised, atol=1e-6)


def test_scaffold_follows_the_paper_without_sending_its_control_variates(lab):
    order = np.argsort(lab.data.classes)
    parts, ours, theirs = (order[:120], order[120:]), lab.start, lab.start
    controls = [{name: 0 * value for name, value in ours.items()}] * 2

    def mean(pair):
        return {name: (pair[0][name] + pair[1][name]) / 2 for name in ours}

    for number in (1, 2, 3):
        learners = [lab.learner(rows, methods="scaffold") for rows in parts]
        ours = mean(
            [one.train(ours, 0, lab.place(str(i), number)) for i, one in enumerate(learners)]
        )
        drifts = [{name: mean(controls)[name] - own[name] for name in own} for own in controls]
        ends = [
            lab.descend(theirs, rows, extra=lambda name, _, drift=drift: drift[name])
            for rows, drift in zip(parts, drifts, strict=True)
        ]
        controls = [
            {name: (theirs[name] - end[name]) / (3 * RATE) - drift[name] for name in end}
            for end, drift in zip(ends, drifts, strict=True)
        ]
        theirs = mean(ends)
    assert_same(ours, theirs)


def test_feddyn_with_a_momentum_of_one_is_the_papers(lab):
    order, schema, alpha = np.argsort(lab.data.classes), lab.network.schema, 0.5
    parts, state, theirs = (order[:120], order[120:]), first_model(schema, lab.start), lab.start
    linear = [{name: 0 * value for name, value in theirs.items()} for _ in parts]
    for number in (1, 2, 3):
        learners = [lab.learner(rows, methods=f"feddyn:{alpha}", momentum=1) for rows in parts]
        for _ in range(2):  # As after a void attempt.
            sent = [
                one.update(state.model, 0, lab.place(str(i), number))
                for i, one in enumerate(learners)
            ]
        updates = [decode_update(schema, lab.start, one) for one in sent]
        state = aggregate(schema, state, updates, [1, 1], AggregationRule(1.0, clip=False))
        ends = [
            lab.descend(
                theirs, rows, extra=lambda n, v, h=h, base=theirs: alpha * (v - base[n]) - h[n]
            )
            for rows, h in zip(parts, linear, strict=True)
        ]
        for h, end in zip(linear, ends, strict=True):
            h |= {name: h[name] - alpha * (end[name] - theirs[name]) for name in end}
        theirs = {
            n: (ends[0][n] + ends[1][n] - (linear[0][n] + linear[1][n]) / alpha) / 2 for n in theirs
        }
    assert_same(state.model.tensors, theirs, 1e-4)


def test_moon_adds_the_papers_contrastive_loss(lab):
    learner, (x, y) = lab.learner(methods="moon:5", epochs=2), lab.data.batch(lab.data.rows)
    last = learner.train(lab.start, 0, lab.place("own"))
    base = lab.descend(lab.start, range(20), 9)
    model, towards, away = (copy.deepcopy(lab.pristine) for _ in range(3))
    for module, tensors in ((model, base), (towards, base), (away, last)):
        module.load_state_dict({name: torch.tensor(value) for name, value in tensors.items()})
    for _ in range(2):
        model.zero_grad()
        alike = [torch.cosine_similarity(model[:2](x), one[:2](x)) for one in (towards, away)]
        contrast = cross_entropy(torch.stack(alike, 1) / 0.5, torch.zeros_like(y))
        (cross_entropy(model(x), y) + 5 * contrast).backward()
        torch.optim.SGD(model.parameters(), RATE).step()
    ours = learner.train(base, 0, lab.place("own", 2))
    assert_same(ours, {name: value.numpy() for name, value in model.state_dict().items()})
    assert np.abs(flat(ours) - flat(lab.descend(base, steps=2))).max() > 1e-3


def test_reweighing_makes_the_class_independent_of_the_group(tmp_path):
    lab = Lab(tmp_path, TASK + "def groups(batch):\n    return batch[0][:, 0] > 0\n")
    x, y = lab.data.batch(lab.data.rows)
    same_group, same_class = (x[:, :1] > 0) == (x[:, 0] > 0), y[:, None] == y
    weights = same_group.sum(1) * same_class.sum(1) / (same_group & same_class).sum(1) / len(y)
    (weights * cross_entropy(lab.pristine(x), y, reduction="none")).mean().backward()
    wanted = {n: (p - RATE * p.grad).detach().numpy() for n, p in lab.pristine.named_parameters()}
    assert_same(lab.learner(methods="reweighing", epochs=1).train(lab.start, 0), wanted)


def test_an_absent_class_gets_no_gradient_under_the_restricted_softmax(lab):
    rows = np.flatnonzero(lab.data.classes < 2)
    restricted, plain = (
        lab.learner(rows, methods=m).train(lab.start, 0) for m in ("restricted-softmax", "")
    )
    assert (restricted["2.weight"] != lab.start["2.weight"]).any(axis=1).tolist() == [
        True,
        True,
        False,
    ]
    assert plain["2.bias"][2] < lab.start["2.bias"][2] == restricted["2.bias"][2]


def test_a_member_of_few_classes_smooths_its_labels_and_others_adjust_their_logits(lab):
    x, y = lab.data.batch(lab.data.rows)
    logits = lab.pristine(x)

    def losses(rows):
        learner = lab.learner(rows, class_shares=[1, 1, 1])
        batch = lab.data.batch(rows)
        return [learner.objective(1, training)(batch).item() for training in (True, False)]

    def adjusted(rows):
        prior = (torch.bincount(y[rows], minlength=3) + 1.0).log()
        return cross_entropy(logits[rows] + prior, y[rows]).item()

    one, two = np.flatnonzero(y == 0), np.flatnonzero(y < 2)
    smoothed = cross_entropy(logits[one], y[one], label_smoothing=0.03).item()
    assert losses(one) == pytest.approx([smoothed, adjusted(one)], rel=1e-4)
    assert losses(two) == pytest.approx([adjusted(two)] * 2, rel=1e-4)


def test_spread_moves_class_vectors_apart(lab):
    assert crowding(torch.tensor([[1.0, 0], [3, 3], [-1, 0]])).item() == pytest.approx(0.5)
    start = lab.start | {"2.weight": lab.start["2.weight"] + 0.3}
    spread, plain = (lab.learner(methods=m).train(start, 0)["2.weight"] for m in ("spread", ""))
    assert crowding(torch.tensor(spread)) < 0.7 * crowding(torch.tensor(plain))


def test_fedrep_trains_its_own_head_then_the_body_and_submits_only_the_body(lab):
    own = lab.start
    for _ in range(2):
        ours = lab.learner(methods="fedrep").train(lab.start, 0, lab.place("kept"))
        own = lab.start | {name: own[name] for name in ("2.weight", "2.bias")}
        own = lab.descend(lab.descend(own, only="2."), only="0.")
    assert_same(ours, {name: (own if name < "2" else lab.start)[name] for name in own})
    kept = load_kept(lab.folder / "kept", "cpu")["personal"]
    assert_same(own, kept)
    assert sorted(kept) == ["2.bias", "2.weight"]


def test_fedbn_keeps_batchnorm_at_home(tmp_path):
    lab = Lab(tmp_path, NORMED)
    ours, wanted = (
        lab.learner(methods="fedbn").train(lab.start, 0, lab.place("kept")),
        lab.descend(lab.start),
    )
    assert_same(ours, {n: (lab.start if n.startswith("1.") else wanted)[n] for n in wanted})
    kept = load_kept(lab.folder / "kept", "cpu")["personal"]
    assert_same(wanted, kept)
    assert len(kept) == 5


def test_ditto_submits_a_plain_update_and_keeps_a_model_near_the_federations(lab):
    own = lab.start
    for _ in range(2):
        ours = lab.learner(methods="ditto:2").train(lab.start, 0, lab.place("kept"))
        own = lab.descend(own, extra=lambda name, value: 2 * (value - lab.start[name]))
    assert_same(ours, lab.descend(lab.start))
    assert_same(load_kept(lab.folder / "kept", "cpu")["personal"], own)


def tensors(values):
    values = np.array(values, np.float32)
    return {"a": values[:6].reshape(2, 3), "b": values[6:]}


def update_of(change):
    zero = tensors([0] * 10)
    return decode_update(PAIR, zero, encode_update(PAIR, zero, tensors(change)))


@pytest.mark.parametrize("name", ["fedadam", "fedyogi"])
def test_adaptive_servers_follow_reddi_et_al(name):
    random, state = np.random.default_rng(0), first_model(PAIR, tensors([1] * 10), adaptive=True)
    rule = AggregationRule(0.9, adaptive=SERVER_OPTIMIZERS.load(f"{name}:0.02")())
    x, m, v = np.ones(10), np.zeros(10), np.full(10, 1e-6)
    for change in random.normal(0, 0.1, (5, 10)):
        before, state = state, aggregate(PAIR, state, [update_of(change)], [1], rule)
        check_step(PAIR, before.model, state.model, 0.9)
        check_moments(state)
        m, square = 0.9 * m + 0.1 * change, change**2
        v = (
            0.99 * v + 0.01 * square
            if name == "fedadam"
            else v - 0.01 * square * np.sign(v - square)
        )
        x += 0.02 * m / (np.sqrt(v) + 1e-3)
    np.testing.assert_allclose(flat(state.model.tensors), x, atol=1e-4)
    wild = AggregationRule(0.9, adaptive=SERVER_OPTIMIZERS.load(f"{name}:1000")())
    check_step(PAIR, state.model, aggregate(PAIR, state, [update_of(change)], [1], wild).model, 0.9)
    with pytest.raises(MalformedError, match="second moments"):
        check_moments(state._replace(variance=tensors([np.nan] * 10)))


def test_the_cosine_aggregator_drops_what_opposes_the_mean():
    rest, base = [0] * 8, first_model(PAIR, tensors([0] * 10))
    updates = [update_of([*pair, *rest]) for pair in ((1, 0), (0, 1), (-1, 0))]
    moved = aggregate(PAIR, base, updates, [4, 1, 2], AggregationRule(0.0, "cosine")).model.tensors
    np.testing.assert_allclose(flat(moved)[:2], [8 / 9, 1 / 9], atol=1e-6)


def weights_under(aggregator, weights, *declared):
    updates = [update_of(np.eye(10)[n]) for n in range(len(weights))]
    rule = AggregationRule(0.0, aggregator, losses=declared[-1], past=declared[:-1])
    zeros = {spec.name: np.zeros(spec.shape, "f4") for spec in PAIR.tensors}
    state = aggregate(PAIR, first_model(PAIR, zeros), updates, weights, rule)
    return pytest.approx(flat(state.model.tensors)[: len(weights)].tolist(), abs=1e-4)


def test_afl_ascends_on_the_losses_within_the_simplex():
    assert weights_under("afl:0.1", [2, 1, 1], [1, 1, 4]) == [0.4, 0.15, 0.45]
    assert weights_under("afl:0.1", [2, 1, 1], *[[1, 1, 4]] * 3) == [0.175, 0, 0.825]
    assert weights_under("afl:0.01", [1, 1, 1], [1, 0, 1e30]) == [0.30333, 0.30333, 0.39333]


def test_fairfed_takes_weight_from_members_whose_gap_is_unlike_the_federations():
    assert weights_under("fairfed:1", [1, 1, 1, 1], [2.0, 2.0, 2.3, 0]) == [
        0.25 + 1 / 30,
        0.25 + 1 / 30,
        0.25 - 2 / 30,
        0.25,
    ]


def test_q_ffl_is_q_fedavg_and_bounds_a_false_loss():
    random, q, rate = np.random.default_rng(0), 2.0, 0.5
    zero = {spec.name: np.zeros(spec.shape, np.float32) for spec in PAIR.tensors}
    trained = [{n: random.normal(0, 0.1, z.shape) for n, z in zero.items()} for _ in range(3)]
    updates = [decode_update(PAIR, zero, encode_update(PAIR, zero, one)) for one in trained]

    def step(losses):
        rule = AggregationRule(0.0, f"q-ffl:{q}", False, rate=rate, losses=losses)
        return flat(aggregate(PAIR, first_model(PAIR, zero), updates, [1] * 3, rule)[0].tensors)

    losses, gradients = np.array([0.5, 1, 2]), -np.array([*map(flat, trained)]) / rate
    h = q * losses ** (q - 1) * (gradients**2).sum(axis=1) + losses**q / rate
    np.testing.assert_allclose(step([*losses]), -(losses**q @ gradients) / h.sum(), atol=1e-5)
    np.testing.assert_array_equal(step([0.5, 1, 1e30]), step([0.5, 1, 10]))


@given(st.lists(st.integers(-999, 999), min_size=10, max_size=10), st.integers(1, 10))
def test_top_k_sends_the_largest_changes_and_int8_is_within_half_a_level(change, count):
    zero, change = tensors([0] * 10), np.array(change, np.float32)
    for choice in (f"top-k:{(count - 0.5) / 10}", "int8"):
        layout = COMPRESSIONS.load(choice)()
        data = encode_update(PAIR, zero, tensors(change), layout)
        update = decode_update(PAIR, zero, data, layout)
        sent = flat({n: update.levels[n].ravel()[:] * scale for n, scale in update.scales.items()})
        assert len(data) == update_size(PAIR, layout) <= 8 + (10 if choice == "int8" else 3 * count)
        half_a_level = np.abs(change).max() / 253
        if choice == "int8":
            assert np.abs(sent - change).max() <= half_a_level
        else:
            least = np.sort(np.abs(change))[-count]
            assert np.count_nonzero(sent) <= count
            assert (np.abs(change[sent != 0]) >= least).all()
            wanted = (np.abs(change) > least) | (sent != 0)
            assert (np.abs(sent - change)[wanted] <= half_a_level).all()


def test_the_bits_of_top_k():
    """Places 1 and 7 of 10 have 2 low bits: the planes 11 and 01, then 1010 for 0 and 1."""
    change, layout = np.zeros(10, np.float32), COMPRESSIONS.load("top-k:0.2")()
    change[[1, 7]] = 127, -254
    data = encode_update(PAIR, tensors([0] * 10), tensors(change), layout)
    assert data == np.array([1, 2], "<f4").tobytes() + bytes([127, 256 - 127, 0b11011010])


@pytest.mark.parametrize(
    ("bits", "cause"),
    [
        (0b11001100, "ascend"),
        (0b10001100, "ascend"),
        (0b00011001, "ascend"),
        (0b00001000, "1 places for 2"),
        (0b00001110, "3 places for 2"),
    ],
)
def test_sparse_places_must_ascend_within_the_model(bits, cause):
    with pytest.raises(MalformedError, match=cause):
        decode_update(PAIR, {}, bytes(10) + bytes([bits]), COMPRESSIONS.load("top-k:0.2")())


def test_error_feedback_loses_nothing_and_carries_only_what_the_chain_counted(lab):
    learner, schema = lab.learner(compression="top-k:0.1"), lab.network.schema
    base, total = first_model(schema, lab.start).model, 0
    for counted in range(3):
        context = RoundContext(submitted=counted, state_file=lab.folder / "kept")
        too_late = learner.update(base, 0, context)
        assert learner.update(base, 0, context) == too_late
        sent = decode_update(schema, lab.start, too_late, learner.layout)
        total += flat({name: sent.levels[name][:] * scale for name, scale in sent.scales.items()})
    total += flat(load_kept(lab.folder / "kept", "cpu")["pending"])
    np.testing.assert_allclose(
        total, 3 * (flat(lab.descend(lab.start)) - flat(lab.start)), atol=1e-5
    )


def test_each_measure_is_its_definition(lab):
    schema, parts = lab.network.schema, np.array_split(np.argsort(lab.data.classes), 4)
    base, reputations = first_model(schema, lab.start).model, [0.2, 0.4, 0.6, 0.8]
    updates = [
        decode_update(schema, lab.start, lab.learner(rows).update(base, 0)) for rows in parts
    ]
    game, objective = (
        UpdatePath(lab.network, base, updates, [1] * 4, reputations),
        Objective(lab.network),
    )
    moves = [
        {name: factor * scale * update.levels[name] for name, scale in update.scales.items()}
        for update, factor in zip(updates, game.factors, strict=True)
    ]

    def loss(players):
        lab.network.write({n: v + sum(moves[p][n] for p in players) for n, v in lab.start.items()})
        return evaluate(objective, [lab.shared], 999).loss

    def measured(name):
        return game.values(objective, lab.shared, 999, CONTRIBUTION_METRICS.load(name))[0]

    orders, exact = list(itertools.permutations(range(4))), np.zeros(4)
    for order, turn in itertools.product(orders, range(4)):
        exact[order[turn]] += (loss(order[:turn]) - loss(order[: turn + 1])) / len(orders)
    np.testing.assert_allclose(measured("exact"), exact, atol=1e-5)
    assert np.linalg.norm(measured("gtg") - exact) < 0.1 * np.linalg.norm(exact)
    without = [loss({*range(4)} - {player}) - loss(range(4)) for player in range(4)]
    np.testing.assert_allclose(measured("leave-one-out"), without, atol=1e-5)
    rows = np.array([flat(move) for move in moves])
    cosines = rows @ rows.sum(0) / np.linalg.norm(rows, axis=1) / np.linalg.norm(rows.sum(0))
    np.testing.assert_allclose(measured("cosine-reputation"), cosines * reputations / 4, atol=1e-5)


def test_private_training_clips_each_sample_and_adds_fresh_noise_of_the_accounted_size(
    lab, monkeypatch
):
    monkeypatch.setattr(
        "node.learning.training.sample_gradients.GRADIENT_BYTES", 20_000
    )  # Four parts.
    learner = lab.learner(epsilon=2, epochs=1, max_grad_norm=0.1, rounds=4)
    budget = Budget(learner.settings, 240)
    assert budget.spent(1) < budget.spent(4) <= 2

    each = np.array(
        [flat(lab.descend(lab.start, [row], 1)) - flat(lab.start) for row in range(240)]
    )
    clipped = each * np.minimum(1, RATE * 0.1 / np.linalg.norm(each, axis=1))[:, None]
    changes = np.array([flat(learner.train(lab.start, 0)) - flat(lab.start) for _ in range(30)])
    noise, deviation = changes - clipped.mean(axis=0), RATE * budget.noise * 0.1 / 240
    assert noise.std() == pytest.approx(deviation, rel=0.1)
    assert np.abs(noise.mean(axis=0)).max() < 1.2 * deviation, "the same seed, and other noise"
    with pytest.raises(BudgetSpentError, match="used up its privacy budget"):
        learner.train(lab.start, 0, RoundContext(submitted=4))


def test_a_private_validators_scores_do_not_depend_on_its_data(lab):
    state, schema = first_model(lab.network.schema, lab.start), lab.network.schema
    updates = [
        decode_update(schema, lab.start, lab.learner(range(n, 240, 4)).update(state.model, 0))
        for n in range(4)
    ]

    def marks(**chosen):
        validators = (lab.learner(rows, **chosen) for rows in (range(50), range(50, 99)))
        return {tuple(judge(validator, state, updates, [1] * 4)) for validator in validators}

    assert (len(marks(epsilon=8)), len(marks())) == (1, 2)


@pytest.mark.parametrize(
    ("chosen", "cause"),
    [
        ({"methods": "scaffold", "momentum": 0.5}, "scaffold needs momentum = 0, because"),
        ({"methods": ["fedrep"], "pay": "shapley"}, 'fedrep needs pay = "weight"'),
        ({"epsilon": 8, "label_prior": True}, "epsilon needs label_prior = false"),
        ({"epsilon": 8, "methods": "fedprox"}, "private data outside DP-SGD"),
        ({"selector": "oort"}, "needs trainers"),
        ({"selector": "fedcs", "trainers": 2, "epsilon": 8}, "epsilon rules out fedcs"),
        ({"aggregator": "q-ffl", "epsilon": 8}, "epsilon rules out q-ffl"),
        ({"methods": "fedprocks"}, "choose from fedprox"),
        ({"methods": "fednova:2"}, "takes no number"),
        ({"compression": "top-k:2"}, "at most 1"),
        ({"contribution": "exact", "min_members": 13}, "at most 12 may train"),
        ({"methods": "os:system"}, "the task's folder has no os.py"),
        ({"aggregator": "task:absent"}, "has no function absent"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(tmp_path, chosen, cause):
    task = Task(write_task(tmp_path / "task", NORMED))
    with pytest.raises((ConfigError, TaskError), match=cause):
        check_choices(Network(task, 0), load_settings(task.folder, chosen))


@pytest.mark.parametrize(
    "chosen",
    [
        {"methods": "FedProx,fednova,spread,restricted_softmax", "server_optimizer": "fedyogi"}
        | {"contribution": "gtg", "aggregator": "cosine", "compression": "int8"},
        {"methods": "scaffold", "contribution": "exact"},
        {"methods": "moon,feddyn", "aggregator": "afl"},
        {"methods": "fedrep", "compression": "top-k:0.2", "contribution": "cosine-reputation"},
        {"epsilon": 8, "server_optimizer": "fedadam", "contribution": "leave-one-out"},
        {
            "methods": "task:halved,ditto",
            "aggregator": "task:first_only",
            "contribution": "task:alone",
        },
    ],
    ids=lambda chosen: str(next(iter(chosen.values()))),
)
def test_methods_run_through_the_protocol_and_stay_auditable(tmp_path, chosen):
    async def scenario():
        async with scripted(
            tmp_path, [1, 2, 3, 4], TASK, rounds=2, committee=3, **chosen
        ) as script:
            ledger, options = script.ledger, AuditOptions(script.home.key(), task=tmp_path / "task")
            await run_until(
                script, make_peers(script, [Learner] * 4), lambda: ledger.ending is not None
            )
            assert [len(round_.accepted) for round_ in ledger.attempts] == [4, 4]
            report = await audit(script.indexer, script.blobs.store, options)
            assert report.result == "verified", report.findings
            assert (report.checked["aggregates"], report.checked["score sheets"]) == (2, 6)
            if "task:" in chosen.get("aggregator", ""):
                report = await audit(script.indexer, script.blobs.store, AuditOptions(options.key))
                assert (report.result, report.checked["aggregates"]) == ("unchecked", 0)

    asyncio.run(scenario())


def test_fedbn_runs_through_the_protocol(tmp_path):
    async def scenario():
        async with scripted(tmp_path, [1] * 3, NORMED, rounds=2, methods="fedbn") as script:
            ledger, blobs = script.ledger, script.blobs
            await run_until(script, make_peers(script, [Learner] * 3), lambda: ledger.ending == 0)
            first, last = [await blobs.read_model(ledger.models[n]) for n in (0, 2)]
            moved = {n for n in first.tensors if (first.tensors[n] != last.tensors[n]).any()}
            assert moved - {"0.bias"} == {"0.weight", "3.weight", "3.bias"}  # BatchNorm cancels it.
            report = await audit(script.indexer, blobs.store, AuditOptions(script.home.key()))
            assert (report.result, report.checked["aggregates"]) == ("verified", 2)

    asyncio.run(scenario())


def test_fairness_figures():
    assert (jain([2, 2]), jain([3, 0, 0]), jain([0])) == (1, pytest.approx(1 / 3), None)
    assert worst_decile(range(20)) == 0.5
    assert (correlation([1, 2, 10**21], [-1, -2, -(10**21)]), correlation([1, 1], [1, 2])) == (
        pytest.approx(-1),
        None,
    )
    columns = np.array([(1, 1, 0), (0, 1, 0), (1, 1, 1), (0, 1, -1), (0, 0, 1)]).T
    assert opportunity_gaps(*columns) == [None, 0.5]
