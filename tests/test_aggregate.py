import hashlib
import json
import math
import struct
from fractions import Fraction

import numpy as np
import pytest
import threadpoolctl
from hypothesis import given
from hypothesis import strategies as st

from node.config.choices import AGGREGATORS
from node.learning.aggregation.aggregate import (
    AggregationRule,
    aggregate,
    check_moments,
    check_step,
    first_model,
)
from node.learning.model import codec
from node.learning.model.codec import Model, State, Update, decode_update, difference, encode_update
from node.learning.model.schema import Schema, TensorSpec
from p2p.errors import MalformedError
from support import ROOT


def schema_of(*specs):
    return Schema(tensors=[TensorSpec(name=n, dtype=d, shape=s, role=r) for n, d, s, r in specs])


CHOICES = [AGGREGATORS.check(name) for name in AGGREGATORS.defaults]
PAIR = schema_of(("w", "float32", (2,), "parameter"))
MIXED = schema_of(
    ("a", "float32", (70_000,), "parameter"),
    ("b", "bfloat16", (3, 5), "parameter"),
    ("c", "float64", (), "parameter"),
    ("d", "float16", (7,), "parameter"),
    ("count", "int64", (), "buffer"),
    ("flag", "bool", (3,), "buffer"),
    ("mean", "float32", (4,), "buffer"),
)


def pattern(spec, salt):
    """Made by integer arithmetic alone, so that golden values depend on no random generator."""
    values = (np.arange(1, spec.size + 1) * (2 * salt + 1) * 7919 % 2001 - 1000).reshape(spec.shape)
    return np.asarray(values / 1024 if "float" in spec.dtype else values % 3).astype(
        spec.numpy_dtype
    )


def mixed_round(count):
    base = {spec.name: pattern(spec, 0) for spec in MIXED.tensors}
    trained = ({spec.name: pattern(spec, n) for spec in MIXED.tensors} for n in range(1, count + 1))
    updates = [decode_update(MIXED, base, encode_update(MIXED, base, one)) for one in trained]
    return State(Model(base, 1000.0, 0.0), first_model(MIXED, base).momentum), updates


def fingerprint(state):
    parts = codec.encode_model(MIXED, state).values()
    return hashlib.sha256(b"".join(chunk for part in parts for chunk in part)).hexdigest()


def pair_update(scale, x, y):
    return Update({"w": scale}, {"w": np.array([x, y], np.int16)}, {})


def test_the_worked_example_of_the_docs():
    base = State(
        Model({"w": np.array([1, 1], np.float32)}, 8.0, 2.0), {"w": np.array([2, 0], np.float32)}
    )
    updates = [pair_update(1.0, 3, 4), pair_update(0.5, 0, 2), pair_update(2.0, -10, 0)]
    model, momentum, *_ = aggregate(PAIR, base, updates, [2, 1, 1], AggregationRule(0.5))
    assert momentum["w"].tolist() == [1.25, 2.25]
    assert model.tensors["w"].tolist() == [1.875, 4.375]
    assert (model.ceiling, model.speed) == (10.0, 6.0)


def test_golden_vector_over_two_rounds_and_every_kind_of_tensor():
    state, updates = mixed_round(5)
    for _ in range(2):
        state = aggregate(MIXED, state, updates, [3, 1, 4, 1, 5], AggregationRule(0.6))
    assert fingerprint(state) == "db687bb2b8a4cdbe5c4be6bdc6dd7f4292e87186d16be1a702b09ae1ba8e0a08"


def test_the_documented_steps_in_plain_python_give_the_same_bits():
    state, updates = mixed_round(3)
    weights, beta = [5, 2, 4], 0.6
    base, momentum, *_ = state = aggregate(MIXED, state, updates, weights, AggregationRule(beta))
    rows = [{name: own.ravel().tolist() for name, own in u.levels.items()} for u in updates]
    norms = [
        math.sqrt(math.fsum(s * s * sum(n * n for n in row[t]) for t, s in u.scales.items()))
        for u, row in zip(updates, rows, strict=True)
    ]
    pairs = list(zip(norms, weights, strict=True))
    radius = min(n for n in norms if 2 * sum(w for m, w in pairs if m <= n) >= 11)
    c = [
        w / 11 * min(1, radius / n) * u.scales["a"]
        for (n, w), u in zip(pairs, updates, strict=True)
    ]
    k = next(k for k in range(200) if 2**k * max(c) >= 2**25)
    expected = []
    for at, (theta, v) in enumerate(
        zip(base.tensors["a"].tolist(), momentum["a"].tolist(), strict=True)
    ):
        mean = sum(int(2**k * ci) * row["a"][at] for ci, row in zip(c, rows, strict=True)) / 2**k
        expected.append(theta + ((v * beta + mean) * beta + mean))
    model, *_ = aggregate(MIXED, state, updates, weights, AggregationRule(beta))
    assert model.tensors["a"].tobytes() == struct.pack("<70000f", *expected)


@pytest.mark.parametrize("aggregator", CHOICES)
def test_the_bits_depend_on_neither_order_nor_threads(aggregator):
    prints = set()
    for threads, order in ((1, range(7)), (2, [6, 2, 4, 0, 1, 5, 3])):
        state, updates = mixed_round(7)
        with threadpoolctl.threadpool_limits(threads):
            result = aggregate(
                MIXED,
                state,
                [updates[n] for n in order],
                [n + 1 for n in order],
                AggregationRule(0.6, aggregator, True, 0.3, losses=[n / 3 for n in order]),
            )
        prints.add(fingerprint(result))
    assert len(prints) == 1


levels = st.integers(-32768, 32767)
entries = st.tuples(st.floats(2.0**-30, 2.0**10, width=32), levels, levels, st.integers(1, 10**6))


@given(st.lists(entries, min_size=1, max_size=9))
def test_the_step_is_the_clipped_mean_and_passes_the_peers_check(rows):
    base = State(Model({"w": np.zeros(2, np.float32)}, 50.0, 0.0), {"w": np.zeros(2, np.float32)})
    updates, weights = [pair_update(*row[:3]) for row in rows], [row[3] for row in rows]
    model, momentum, *_ = aggregate(PAIR, base, updates, weights, AggregationRule(0.0))
    moving = [(s * math.hypot(x, y), s * x, w) for s, x, y, w in rows if x or y]
    total = sum(w for *_, w in moving)
    halves = [n for n, *_ in moving if 2 * sum(w for m, _, w in moving if m <= n) >= total]
    radius = min([*halves, 50.0])
    exact = sum(
        Fraction(x) * Fraction(w, total) * Fraction(min(1, radius / n)) for n, x, w in moving
    )
    assert model.tensors["w"][0] == pytest.approx(float(exact), abs=radius * 3e-3)
    check_step(PAIR, base[0], model, 0.0)
    check_moments(State(model, momentum))


@pytest.mark.parametrize("aggregator", CHOICES)
@given(st.lists(entries, min_size=1, max_size=9), st.booleans(), st.floats(0, 0.49))
def test_every_aggregators_step_passes_the_peers_check(aggregator, rows, clip, hostile):
    state = first_model(PAIR, {"w": np.zeros(2, np.float32)})
    updates, weights = [pair_update(*row[:3]) for row in rows], [row[3] for row in rows]
    for _ in range(2):
        after = aggregate(
            PAIR, state, updates, weights, AggregationRule(0.6, aggregator, clip, hostile)
        )
        check_step(PAIR, state.model, after.model, 0.6)
        check_moments(after)
        state = after


@pytest.mark.parametrize(
    "aggregator", sorted(AGGREGATORS.defaults.keys() - {"cosine", "q-ffl", "afl", "fairfed"})
)
def test_an_aggregator_gives_what_flower_or_byzfl_gave(aggregator):
    stored = json.loads((ROOT / "tests" / "stored" / "aggregates.json").read_text())
    schema = schema_of(("w", "float32", (len(stored["previous"]),), "parameter"))
    zero = {"w": np.zeros(len(stored["previous"]), np.float32)}
    base = State(Model(zero, 1e6, 1e6), {"w": np.array(stored["previous"], np.float32)})
    updates = [codec.difference(schema, zero, {"w": np.array(row)}) for row in stored["updates"]]
    weighted = aggregator in ("mean", "multi-krum")  # ByzFL takes no weights.
    weights = stored["weights"] if weighted else [1] * len(updates)
    model, *_ = aggregate(
        schema, base, updates, weights, AggregationRule(0.0, aggregator, False, 0.3)
    )
    assert model.tensors["w"] == pytest.approx(stored[aggregator], abs=3e-4)


def test_buffers_take_the_median_and_no_momentum():
    schema = schema_of(("w", "float32", (2,), "parameter"), ("n", "int64", (), "buffer"))
    state = first_model(schema, {"w": np.zeros(2, np.float32), "n": np.array(0)})
    one = {"w": np.array([1, 0], np.int16)}
    updates = [Update({"w": 1.0}, one, {"n": np.array(n)}) for n in (2**62 + 1, 10, 2**62 + 3)]
    model, momentum, *_ = aggregate(schema, state, updates, [1, 1, 1], AggregationRule(0.6))
    assert model.tensors["n"].item() == 2**62 + 1
    assert list(momentum) == ["w"]


@given(st.lists(st.floats(-1e6, 1e6, width=32), min_size=2, max_size=2))
def test_an_update_decodes_to_within_half_a_level(values):
    base, trained = {"w": np.zeros(2, np.float32)}, {"w": np.array(values, np.float32)}
    update = decode_update(PAIR, base, encode_update(PAIR, base, trained))
    decoded = update.scales["w"] * update.levels["w"]
    assert decoded == pytest.approx(values, abs=max(map(abs, values)) / 65000 + 1e-40)


@pytest.mark.parametrize("name", ["a", "b", "mean"])
@pytest.mark.parametrize("poison", [math.nan, math.inf, -math.inf])
def test_nan_and_infinity_are_refused_by_name(name, poison):
    base = {spec.name: pattern(spec, 0) for spec in MIXED.tensors}
    trained = {**base, name: base[name].copy()}
    trained[name].flat[1] = poison
    with pytest.raises(MalformedError, match=f"^{name} .*NaN or infinity"):
        decode_update(MIXED, base, encode_update(MIXED, base, trained))


@pytest.mark.parametrize(
    "data", [bytes(7), bytes(9), struct.pack("<fhh", -1, 32767, 1), struct.pack("<fhh", 9, 1, 1)]
)
def test_a_wrong_size_or_an_abused_scale_is_refused(data):
    with pytest.raises(MalformedError):
        decode_update(PAIR, {}, data)


@pytest.mark.parametrize(
    ("weights", "ceiling", "speed"),
    [([1.7, 0], 1, 1), ([math.nan, 0], 1, 1), ([0, 0], 2.1, 1), ([0, 0], 0.1, 1), ([0, 0], 1, 2)],
)
def test_a_model_beyond_one_clipped_step_is_refused(weights, ceiling, speed):
    before = Model({"w": np.zeros(2, np.float32)}, 1.0, 0.0)
    check_step(PAIR, before, Model({"w": np.array([1.6, 0], np.float32)}, 2.0, 1.0), 0.6)
    with pytest.raises(MalformedError):
        check_step(PAIR, before, Model({"w": np.array(weights, np.float32)}, ceiling, speed), 0.6)


@pytest.mark.parametrize(("change", "moved"), [((1, 1), (2.0, 1.5)), ((-1, 4), (-1, 4))])
def test_momentum_is_dropped_when_the_step_turns_away_from_it(change, moved):
    schema = Schema(tensors=(TensorSpec(name="w", dtype="float32", shape=(2,), role="parameter"),))
    zero = {"w": np.zeros(2, np.float32)}
    base = first_model(schema, {"w": np.full(2, 9, np.float32)})
    base = base._replace(momentum={"w": np.array([2, 0], np.float32)})
    update = difference(schema, zero, {"w": np.array(change, np.float32)})
    after = aggregate(schema, base, [update], [1], AggregationRule(0.5, restart_below=0.3))
    assert after.model.tensors["w"] - 9 == pytest.approx(moved, abs=1e-3)
