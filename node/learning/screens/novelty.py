"""What is left of each update once everything in the federation's memory is taken out."""

from collections.abc import Sequence

import numpy as np

from node.learning.codec import Update
from node.learning.memory import recall
from node.learning.schema import Array, Schema

RIDGE = 1e-5
MIN_GRADIENTS = 8
NOISE_LEVEL = 2.0
"""Noise has an alignment of 1 on average, and exceeds this in 1 round of 100."""
CLEAR_LEVEL = 10.0
TWIN_GAP = 0.2


class Novelty:
    def __init__(
        self, schema: Schema, memory: bytes, updates: Sequence[Update], gradients: Array
    ) -> None:
        known = _unit(recall(schema, memory).astype(np.float32))
        rows = _unit(np.array([*(update.sketch for update in updates), *gradients])).astype(
            np.float32
        )
        gram = (known @ known.T).astype(np.float64) + RIDGE * np.eye(len(known))
        explained = np.linalg.solve(gram, known @ rows.T).T.astype(np.float32) @ known
        self._new, self._gradients = np.split(_unit(rows - explained), [len(updates)])
        self._dimensions = known.shape[1] - len(known)

    def stale(self) -> Array:
        """Training leaves something new among the directions that gradients take. A replay leaves
        nothing, or the noise that was to hide it."""
        strengths, mixtures = np.linalg.eigh(self._gradients @ self._gradients.T)
        real = strengths > RIDGE
        if real.sum() < MIN_GRADIENTS:
            return np.zeros(len(self._new), bool)
        along = self._new @ self._gradients.T @ mixtures[:, real]
        alignment = (along**2 / strengths[real]).mean(axis=1) * self._dimensions
        return np.asarray((alignment < NOISE_LEVEL) & (np.quantile(alignment, 0.75) > CLEAR_LEVEL))

    def twins(self) -> Array:
        """Updates stay hidden until all are in, so two that are alike came from one hand."""
        if self._dimensions < 64:
            return np.zeros(len(self._new), bool)
        likeness = self._new @ self._new.T
        np.fill_diagonal(likeness, -1)
        gaps = 1 - likeness.max(axis=1)
        return np.asarray(gaps < min(TWIN_GAP * np.median(gaps), TWIN_GAP) - RIDGE)


def _unit(rows: Array) -> Array:
    norms = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return np.asarray(rows / np.where(norms > 0, norms, 1))
