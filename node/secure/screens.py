"""The screens of a secure round, which see only the sum and six numbers about each update.

Four are inner products with the shared set's main gradient directions, from which the last steps
have been taken out. Two are with random directions, and give the level of noise.
docs/secure-aggregation.md explains the tests.
"""

import math
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from incentives.scores import Refusal
from node.learning.model.codec import Update, quantise
from node.learning.model.schema import Array, Readable, Schema, TensorSpec

GRADIENTS, RANDOM = 4, 2
MIN_PARAMETERS = 8192
"""Of a smaller update, six more numbers would tell too much."""
NOISE_LEVEL = 4.0
"""Noise has an alignment of 1 on average, and exceeds this three times in a thousand."""
BELOW_OTHERS = 50
TWIN_RATIO, TWIN_BELOW_OTHERS = 6, 10
MAX_PATTERNS = 8
TOLERANCE = 0.05


class Inspection(NamedTuple):
    """What a validator finds when it tries the sum on the shared set."""

    gradient: Readable
    """The mean along the step, over the base model's loss."""
    remainders: Array | None = None
    """Sketches of batch gradients, with the last steps taken out."""
    layer: str = ""
    patterns: Sequence[Array] = ()
    """Rows of the layer's outputs that answer to foreign inputs. The first array is this
    validator's finding, and the others are what another machine's rounding could give."""


type Inspect = Callable[[Update], Inspection]


def main_directions(remainders: Array) -> Array:
    _, mixtures = np.linalg.eigh(remainders @ remainders.T)
    rows = mixtures[:, -GRADIENTS:].T @ remainders
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))


def are_main_directions(rows: Array, remainders: Array) -> bool:
    """They need not be this validator's own, since rounding can turn directions of equal weight."""
    rows, remainders = rows.astype(np.float64), remainders.astype(np.float64)
    gram, dots = remainders @ remainders.T, remainders @ rows.T
    outside = rows - (np.linalg.pinv(gram, 1e-8) @ dots).T @ remainders
    most = np.linalg.eigvalsh(gram)[-GRADIENTS:].sum()
    errors = [np.abs(rows @ rows.T - np.eye(GRADIENTS)).max(), 1 - np.square(dots).sum() / most]
    return bool(max(*errors, *np.linalg.norm(outside, axis=1)) <= TOLERANCE)


def are_same_patterns(given: list[list[float]], own: Array) -> bool:
    rows = np.array(given)
    if not len(rows) or not len(own):
        return len(rows) == len(own)
    return bool(np.linalg.norm(rows.T @ rows - own.T @ own) <= TOLERANCE)


def without_patterns(schema: Schema, mean: Update, layer: str, patterns: Array) -> Update:
    """The same bits on any machine."""

    def change(spec: TensorSpec) -> Array:
        values = mean.levels[spec.name].ravel()[:] * np.float32(mean.scales[spec.name])
        if spec.name != layer:
            return values
        rows = values.reshape(spec.shape).astype(np.float64)
        for pattern in patterns.astype(np.float64)[:, :, None]:
            rows -= pattern * np.add.accumulate(pattern * rows)[-1]
        return rows.ravel().astype(np.float32)

    kept = quantise(schema, change)
    return Update(kept.scales, kept.levels, mean.buffers)


def refusals(numbers: Array, lengths: Array, wanted: Collection[str]) -> list[Refusal | None]:
    """`numbers` has a row for each update, in units in which noise of length 1 gives ±1.
    `lengths` are those that the authors declared."""
    # An author who understated its length would otherwise pass with noise.
    squares = np.maximum(lengths * lengths, _mean_square(numbers[:, GRADIENTS:]) / 2)
    alignments = _mean_square(numbers[:, :GRADIENTS]) / squares
    level = min(NOISE_LEVEL, np.sort(alignments)[3 * len(numbers) // 4] / BELOW_OTHERS)
    stale, twins = alignments < level, _twins(numbers / lengths[:, None])
    tests = {Refusal.STALE: stale, Refusal.TWIN: twins}
    chosen = {refusal: found for refusal, found in tests.items() if refusal.name.lower() in wanted}
    return [next((r for r, found in chosen.items() if found[n]), None) for n in range(len(numbers))]


def _twins(numbers: Array) -> Array:
    """Honest updates differ along the gradients far more than along random directions."""
    differences = numbers[:, None] - numbers[None]
    real, noise = map(_mean_square, np.split(differences, [GRADIENTS], axis=2))
    np.fill_diagonal(real, math.inf)
    usual = np.sort(real.min(axis=1))[len(real) // 2]
    # The more pairs there are, the closer some come by chance.
    level = min(math.sqrt(20 / max(len(real), 20)), usual / TWIN_BELOW_OTHERS)
    return np.asarray(((real <= level) & (real <= TWIN_RATIO * noise + level / 100)).any(axis=1))


def _mean_square(values: Array) -> Array:
    """Over the last axis, in a fixed order."""
    return np.asarray(np.add.accumulate(values * values, axis=-1)[..., -1] / values.shape[-1])
