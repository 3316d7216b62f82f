"""The next model: the aggregator's step with Nesterov momentum, the same bits on any machine.

docs/formats.md is the specification.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from node.config.choices import AGGREGATORS
from node.errors import TaskError
from node.learning.aggregation.optimizers import TAU, Adaptive
from node.learning.aggregation.weighted_sum import (
    Cohort,
    WeightedSum,
    clip_factor,
    clip_radius,
    shares_of,
)
from node.learning.model.codec import Model, State, Update, check_finite, quantise
from node.learning.model.schema import (
    Array,
    Readable,
    Schema,
    Tensors,
    TensorSpec,
    pieces,
    pieces_of,
)
from node.learning.tasks.loader import Task
from p2p.errors import MalformedError

CEILING_GROWTH = 2.0
FLUSH_BELOW = 2.0**-100
_SLACK = 1 + 1e-5


class AggregationRule(NamedTuple):
    beta: float
    aggregator: str = "mean"
    clip: bool = True
    """To the median norm. Otherwise only to the ceiling."""
    hostile_share: float = 0.0
    adaptive: Adaptive | None = None
    task: Task | None = None
    """For an aggregator of its own."""
    rate: float = 1.0
    losses: Sequence[float] = ()
    """One for each update, if any."""
    restart_below: float | None = None
    """Drop the momentum if the step's cosine with it is lower."""
    past: Sequence[Sequence[float]] = ()
    """The `losses` of each earlier round."""


def first_model(schema: Schema, tensors: Tensors, adaptive: bool = False) -> State:
    size = _norm(tensors[spec.name] for spec in schema.parameters)
    momentum = {spec.name: np.zeros(spec.shape, np.float32) for spec in schema.parameters}
    model = Model(tensors, ceiling=4.0 * max(math.ceil(size), 1), speed=0.0)
    variance = {name: zeros + np.float32(TAU**2) for name, zeros in momentum.items() if adaptive}
    return State(model, momentum, variance=variance or None)


def aggregate(
    schema: Schema,
    base: State,
    updates: Sequence[Update],
    weights: Sequence[int],
    rule: AggregationRule,
) -> State:
    """The model and momentum that follow `base`. With nothing to follow, the model stays put."""
    step, radius = _step(schema, base, updates, weights, rule)
    medians = {
        spec.name: _lower_median(spec, [update.buffers[spec.name] for update in updates])
        for spec in (schema.buffers if updates else ())
    }
    return take_step(schema, base, step, radius, medians, rule)


def take_step(
    schema: Schema,
    base: State,
    step: WeightedSum,
    radius: float,
    buffers: Tensors,
    rule: AggregationRule,
) -> State:
    """`step` is no longer than `radius`."""
    model = base.model
    beta = rule.beta if radius else 0.0
    if rule.adaptive and radius:
        tensors, moved = _adapt(schema, base, step, beta, rule.adaptive)
    else:
        least = rule.restart_below
        if beta and least is not None and _cosine(schema, step, base.momentum) < least:
            beta = 0.0
        tensors, moved = _nesterov(schema, base, step, beta)
    tensors |= buffers
    ceiling = max(CEILING_GROWTH * radius, model.ceiling / 2) if radius else model.ceiling
    return moved._replace(model=Model(tensors, ceiling, beta * model.speed + radius))


def _cosine(schema: Schema, step: WeightedSum, momentum: Mapping[str, Readable]) -> float:
    """Low after an overshoot or in noise, which momentum keeps up (O'Donoghue and Candès, 2015)."""
    dots, step_squares, momentum_squares = [], [], []
    for spec in schema.parameters:
        velocity = momentum[spec.name].ravel()
        for piece, mean in step.of(spec):
            old = _wide(velocity[piece])
            dots.append(_ordered_sum(old * mean))
            step_squares.append(_ordered_sum(mean * mean))
            momentum_squares.append(_ordered_sum(old * old))
    lengths = math.sqrt(math.fsum(step_squares)) * math.sqrt(math.fsum(momentum_squares))
    return math.fsum(dots) / lengths if lengths else 1.0


def _ordered_sum(values: Array) -> float:
    """From left to right. The order in which NumPy's own sum adds is not specified."""
    return float(np.add.accumulate(values)[-1])


def _nesterov(
    schema: Schema, base: State, step: WeightedSum, beta: float
) -> tuple[dict[str, Array], State]:
    tensors, velocities = dict(base.model.tensors), {}
    for spec in schema.parameters:
        old, old_velocity = tensors[spec.name].ravel(), base.momentum[spec.name].ravel()
        new, new_velocity = np.empty_like(old), np.empty(spec.size, np.float32)
        for piece, mean in step.of(spec):
            new_velocity[piece] = velocity = _flushed(_wide(old_velocity[piece]) * beta + mean)
            new[piece] = _narrow(spec, _wide(old[piece]) + (velocity * beta + mean))
        tensors[spec.name] = new.reshape(spec.shape)
        velocities[spec.name] = new_velocity.reshape(spec.shape)
    return tensors, base._replace(momentum=velocities)


def _adapt(
    schema: Schema, base: State, step: WeightedSum, beta: float, adaptive: Adaptive
) -> tuple[dict[str, Array], State]:
    """The step is clipped to the ceiling, so that members can check it as any other."""
    firsts, seconds = {}, {}

    def change(spec: TensorSpec) -> Array:
        first = firsts[spec.name] = np.empty(spec.size, np.float32)
        second = seconds[spec.name] = np.empty(spec.size, np.float32)
        old_first, old_second = (m[spec.name].ravel() for m in (base.momentum, base.variance or {}))
        for piece, mean in step.of(spec):
            first[piece] = _flushed(_wide(old_first[piece]) * beta + mean * (1 - beta))
            second[piece] = _flushed(adaptive.next_variance(_wide(old_second[piece]), mean * mean))
        return np.asarray(adaptive.rate * _wide(first) / (np.sqrt(_wide(second)) + TAU))

    move = quantise(schema, change)
    clipped = WeightedSum([move], [clip_factor(move, base.model.ceiling)])
    tensors, _ = _nesterov(schema, base, clipped, 0.0)
    return tensors, base._replace(momentum=firsts, variance=seconds)


def _flushed(values: Array) -> Array:
    values[np.abs(values) < FLUSH_BELOW] = 0.0
    return values


def _step(
    schema: Schema,
    base: State,
    updates: Sequence[Update],
    weights: Sequence[int],
    rule: AggregationRule,
) -> tuple[WeightedSum, float]:
    rows = zip(updates, weights, rule.losses or [0.0] * len(updates), strict=True)
    moving = [row for row in rows if row[0].norm]
    if not moving:
        return WeightedSum([], []), 0.0
    past = [[*compress(row, (update.norm for update in updates))] for row in rule.past]
    updates, weights, losses = zip(*moving, strict=True)
    radius = min(max(update.norm for update in updates), base.model.ceiling)
    if rule.clip:
        radius = clip_radius(updates, weights, radius)
    hostile = int(rule.hostile_share * len(updates))
    cohort = Cohort(
        schema, updates, weights, radius, hostile, base.momentum, rule.beta, losses, rule.rate, past
    )
    aggregator = AGGREGATORS.load(rule.aggregator, rule.task)
    if rule.task is None:
        return aggregator(cohort), radius
    with rule.task.running(rule.aggregator):
        pulls = [float(pull) for pull in aggregator(cohort)]
    if len(pulls) != len(updates) or not all(0 <= pull < math.inf for pull in pulls):
        raise TaskError(f"{rule.aggregator} must return a weight from 0 up for each update")
    return cohort.weighted_sum(shares_of(pulls) if any(pulls) else pulls), radius


def check_step(schema: Schema, before: Model, after: Model, beta: float) -> None:
    """Refuse a model that no honest committee could have made from `before`."""
    check_finite(after.tensors, before.tensors)
    speed = beta * before.speed + before.ceiling
    if after.speed > speed or not 0.5 <= after.ceiling / before.ceiling <= CEILING_GROWTH:
        raise MalformedError("the model's step bounds moved more than one round allows")
    pairs = [
        (after.tensors[s.name].ravel(), before.tensors[s.name].ravel()) for s in schema.parameters
    ]
    distance = _norm(_wide(new[p]) - _wide(old[p]) for new, old in pairs for p in pieces(new.size))
    allowed = (before.ceiling + beta * speed) * _SLACK
    if distance > allowed:  # Then the rounding to the tensors' types must explain it.
        allowed += math.hypot(
            *(float(s.limits.eps) * _norm([after.tensors[s.name]]) for s in schema.parameters)
        )
    if not distance <= allowed < math.inf:
        raise MalformedError(f"the model moved by {distance:.3g}; one step is {allowed:.3g}")


def check_moments(state: State) -> None:
    if not _norm(state.momentum.values()) <= state.model.speed * _SLACK:
        raise MalformedError("the model's momentum exceeds its stated bound")
    parts = (piece for tensor in (state.variance or {}).values() for piece in pieces_of(tensor))
    if not all(0 <= part.min() <= part.max() < math.inf for part in parts):
        raise MalformedError("the model's second moments are negative or not finite")


def _narrow(spec: TensorSpec, values: Array) -> Array:
    largest = float(spec.limits.max)
    values = values.clip(-largest, largest, out=values)
    return values if spec.dtype == "float64" else values.astype(np.float32)


def _wide(values: Array) -> Array:
    return values.astype(np.float64, copy=False)


def _lower_median(spec: TensorSpec, values: Sequence[Array]) -> Array:
    stack = np.stack([value.reshape(-1) for value in values])
    if "float" in spec.dtype:
        stack = stack.astype(np.float64) + 0.0  # −0 and +0 sort as equal but differ in bits.
    elif spec.dtype == "bool":
        stack = stack.view(np.uint8) != 0
    middle: Array = np.sort(stack, axis=0)[(len(values) - 1) // 2]
    return middle.astype(spec.numpy_dtype).reshape(spec.shape)


def _norm(arrays: Iterable[Readable]) -> float:
    parts = (_wide(piece) for array in arrays for piece in pieces_of(array))
    with np.errstate(over="ignore"):
        return math.sqrt(sum(float(part @ part) for part in parts))
