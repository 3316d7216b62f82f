"""What is left of each update once everything in the federation's memory is taken out.

Training leaves something new among the directions that gradients take. A replay leaves nothing,
or the noise that was to hide it.
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from node.learning.model.codec import Memory, Update
from node.learning.model.memory import recall
from node.learning.model.schema import Array, Schema
from node.learning.model.sketch import evening

RIDGE = 1e-5
BAND = 1024
MIN_GRADIENTS = 8
NOISE_LEVEL = 2.0
"""Noise has an alignment of 1 on average, and exceeds this once in a hundred times."""
CLEAR_LEVEL = 10.0
"""Unless a quarter of the updates reach it, alignment says too little on this task."""
ALIKE = 0.5


class Novelty:
    def __init__(
        self, schema: Schema, memory: Memory, updates: Sequence[Update], gradients: Array
    ) -> None:
        even = evening(sum(spec.size for spec in schema.parameters))
        known = recall(schema, memory)
        rows = np.empty((len(updates) + len(gradients), len(even)), np.float32)
        for row, wide in zip(rows, chain((u.sketch() for u in updates), gradients), strict=True):
            row[:] = _unit(wide[None] * even)
        lengths = _take_out(known, even, rows)
        # A row's sums are whole numbers, and so each is off by √(1/12) on average.
        rounding = (len(even) / 12) ** 0.5 / np.median(lengths) if memory else 0.0
        left = _norms(rows[: len(updates)])
        self._new, gradients = np.split(_unit(rows), [len(updates)])
        self._from_rounding = (rounding / np.maximum(left, max(rounding, RIDGE))) ** 2
        strengths, mixtures = np.linalg.eigh(gradients @ gradients.T)
        real = strengths > RIDGE
        self._basis = gradients.T @ (mixtures[:, real] / np.sqrt(strengths[real]))
        self._dimensions = known.shape[1] - len(known)
        self._is_telling = (
            real.sum() >= MIN_GRADIENTS
            and np.quantile(self._alignment(self._new), 0.75) > CLEAR_LEVEL
        )

    def stale(self) -> Array:
        """What is left of an exact copy is the memory's rounding, which is not quite noise."""
        return self._is_below(self._new, np.maximum(CLEAR_LEVEL * self._from_rounding, NOISE_LEVEL))

    def twins(self) -> Array:
        """Updates stay hidden until all are in, so two that differ only by noise had one source."""
        likeness = self._new @ self._new.T
        np.fill_diagonal(likeness, -1)
        nearest, real = likeness.argmax(axis=1), self._new @ self._basis
        # Scaled so that the parts along the gradients cancel as far as they can.
        ratios = (real * real[nearest]).sum(axis=1) / ((real[nearest] ** 2).sum(axis=1) + RIDGE)
        differences = self._new - ratios[:, None] * self._new[nearest]
        differences[likeness.max(axis=1) > 1 - RIDGE] = 0
        is_noise = self._is_below(_unit(differences), NOISE_LEVEL)
        return np.asarray(is_noise & (likeness.max(axis=1) > ALIKE))

    def _is_below(self, rows: Array, level: Array | float) -> Array:
        if not self._is_telling:
            return np.zeros(len(rows), bool)
        return self._alignment(rows) < level

    def _alignment(self, rows: Array) -> Array:
        return np.asarray(((rows @ self._basis) ** 2).mean(axis=1) * self._dimensions)


def remainders_of(known: Array, sketches: Array) -> Array:
    """What `known` does not explain of each sketch, brought to length 1 beforehand."""
    rows = _unit(sketches).astype(np.float32)
    _take_out(known, np.ones(rows.shape[1], np.float32), rows)
    return rows


def _take_out(known: Array, even: Array, rows: Array) -> Array:
    """Leaves in `rows` what `known` does not explain, and returns the latter's lengths.

    It goes by bands of columns, since all of `known` as floats would take 17 MB.
    """
    bands = [slice(start, start + BAND) for start in range(0, len(even), BAND)]
    gram, dots = np.zeros((len(known), len(known))), np.zeros((len(known), len(rows)))
    for band in bands:
        part = known[:, band] * even[band]
        gram += part @ part.T
        dots += part @ rows[:, band].T
    squares = np.where(gram.diagonal() > 0, gram.diagonal(), 1)
    np.fill_diagonal(gram, gram.diagonal() + RIDGE * squares)
    mixture = np.linalg.solve(gram, dots).T.astype(np.float32)
    for band in bands:
        rows[:, band] -= mixture @ (known[:, band] * even[band])
    return np.sqrt(squares)


def _norms(rows: Array) -> Array:
    """With 1 for a row of zeros."""
    norms = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    return np.asarray(np.where(norms > 0, norms, 1))


def _unit(rows: Array) -> Array:
    return np.asarray(rows / _norms(rows)[:, None])
