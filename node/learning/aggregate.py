"""The next model: a clipped weighted mean with Nesterov momentum, the same bits on any machine.

Every reduction adds whole numbers below 2**53, which float64 does exactly in any order. All else
is one correctly rounded IEEE 754 operation an element. docs/formats.md is the specification.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

import ml_dtypes
import numpy as np

from node.learning.codec import Model, Update, check_finite, pieces
from node.learning.schema import Array, Schema, Tensors, TensorSpec
from p2p.errors import MalformedError

COEFFICIENT_BITS = 26
"""With 15-bit levels and 2**10 members, a sum stays within 2**51."""
CEILING_GROWTH = 2.0
FLUSH_BELOW = 2.0**-100
_SLACK = 1 + 1e-5


def first_model(schema: Schema, tensors: Tensors) -> tuple[Model, Tensors]:
    size = _norm(tensors[spec.name] for spec in schema.parameters)
    momentum = {spec.name: np.zeros(spec.shape, np.float32) for spec in schema.parameters}
    return Model(tensors, ceiling=4.0 * max(math.ceil(size), 1), speed=0.0), momentum


def clip(
    updates: Sequence[Update], weights: Sequence[int], ceiling: float
) -> tuple[list[float], float]:
    """Each update's factor in the mean, and the radius to which all were clipped."""
    pairs = list(zip((update.norm for update in updates), weights, strict=True))
    moving = sorted(pair for pair in pairs if pair[0] > 0)
    if not moving:
        return [0.0] * len(updates), 0.0
    running = list(accumulate(weight for _, weight in moving))
    total = running[-1]
    median = next(norm for (norm, _), up in zip(moving, running, strict=True) if 2 * up >= total)
    radius = min(median, ceiling)
    return [w / total * min(1.0, radius / norm) if norm else 0.0 for norm, w in pairs], radius


def combine(
    spec: TensorSpec, updates: Sequence[Update], factors: Sequence[float]
) -> Iterator[tuple[slice, Array]]:
    """Σ factor · change of one flattened parameter, in float64, a piece at a time.

    Coefficients round down, so that the sum never leaves the clipping radius.
    """
    scaled = [f * update.scales[spec.name] for update, f in zip(updates, factors, strict=True)]
    shift = COEFFICIENT_BITS - math.frexp(max(scaled, default=0.0))[1]
    terms = [
        (float(math.floor(math.ldexp(coefficient, shift))), update.levels[spec.name].reshape(-1))
        for coefficient, update in zip(scaled, updates, strict=True)
    ]
    for piece in pieces(spec.size):
        total = np.zeros(piece.stop - piece.start)
        for coefficient, levels in terms:
            total += levels[piece] * coefficient
        total *= math.ldexp(1.0, -shift)
        yield piece, total


def aggregate(
    schema: Schema,
    base: tuple[Model, Tensors],
    updates: Sequence[Update],
    weights: Sequence[int],
    beta: float,
) -> tuple[Model, Tensors]:
    """The model and momentum that follow `base`. With nothing to follow, the model stays put."""
    model, momentum = base
    factors, radius = clip(updates, weights, model.ceiling)
    if radius == 0:
        beta = 0.0
    tensors, velocities = dict(model.tensors), {}
    for spec in schema.parameters:
        old, old_velocity = model.tensors[spec.name].ravel(), momentum[spec.name].ravel()
        new, new_velocity = np.empty_like(old), np.empty_like(old_velocity)
        for piece, mean in combine(spec, updates, factors):
            velocity = _wide(old_velocity[piece]) * beta + mean
            velocity[np.abs(velocity) < FLUSH_BELOW] = 0.0
            new_velocity[piece] = velocity
            new[piece] = _narrow(spec, _wide(old[piece]) + (velocity * beta + mean))
        tensors[spec.name] = new.reshape(spec.shape)
        velocities[spec.name] = new_velocity.reshape(spec.shape)
    if updates:
        for spec in schema.buffers:
            tensors[spec.name] = _lower_median(spec, [u.buffers[spec.name] for u in updates])
    ceiling = max(CEILING_GROWTH * radius, model.ceiling / 2) if radius else model.ceiling
    return Model(tensors, ceiling, beta * model.speed + radius), velocities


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
    rounding = math.hypot(
        *(
            float(ml_dtypes.finfo(spec.numpy_dtype).eps) * _norm([after.tensors[spec.name]])
            for spec in schema.parameters
        )
    )
    allowed = (before.ceiling + beta * speed) * _SLACK + rounding
    if not distance <= allowed < math.inf:
        raise MalformedError(f"the model moved by {distance:.3g}; one step is {allowed:.3g}")


def check_momentum(model: Model, momentum: Tensors) -> None:
    if not _norm(momentum.values()) <= model.speed * _SLACK:
        raise MalformedError("the model's momentum exceeds its stated bound")


def _narrow(spec: TensorSpec, values: Array) -> Array:
    largest = float(ml_dtypes.finfo(spec.numpy_dtype).max)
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


def _norm(arrays: Iterable[Array]) -> float:
    parts = (_wide(flat[piece]) for flat in map(np.ravel, arrays) for piece in pieces(flat.size))
    with np.errstate(over="ignore"):
        return math.sqrt(sum(float(part @ part) for part in parts))
