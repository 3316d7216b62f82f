"""One linear layer's changes, seen with its inputs whitened on the shared set.

A linear layer's gradient is a sum of its inputs, each times an error. Whitening shrinks what all
data have in common, and brings out what is particular to a few samples.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from blake3 import blake3

from node.learning.model.codec import Update
from node.learning.model.schema import Array

RIDGE = 0.01
PROBES = 8
POWER_STEPS = 3
FOREIGN_RATIO = 3.0
MEMORISED_RATIO = 1.5
MEMORISED_MARGIN = 3.0


class Whitening:
    """Each part is computed when it is first needed."""

    def __init__(self, inputs: Array) -> None:
        self._inputs, self._digest = inputs, _digest(inputs)

    def is_of(self, inputs: Array) -> bool:
        return _digest(inputs) == self._digest

    @cached_property
    def inverse(self) -> Array:
        """Of the inputs' second moments."""
        size, moments = self._inputs.shape[1], (self._inputs.T @ self._inputs).astype(np.float64)
        del self._inputs
        moments = moments / (moments.trace() / size or 1.0) + RIDGE * np.eye(size)
        root = torch.linalg.cholesky(torch.from_numpy(moments))
        return torch.cholesky_inverse(root).float().numpy()

    @cached_property
    def probes(self) -> Array:
        """Random columns whose covariance is `inverse`."""
        noise = np.random.default_rng(0).standard_normal((len(self.inverse), PROBES))
        root = np.linalg.cholesky(self.inverse.astype(np.float64))
        return np.asarray((root @ noise / math.sqrt(PROBES)).astype(np.float32))


def _digest(inputs: Array) -> bytes:
    return blake3(inputs.data.cast("B")).digest()


class Layer(NamedTuple):
    name: str
    whitening: Whitening
    gradient: Array
    reads_data: bool
    """No trained parameter lies between it and the samples."""


class WhitenedLayer:
    def __init__(self, layer: Layer, updates: Sequence[Update]) -> None:
        self._layer = layer
        self._levels = [update.levels[layer.name] for update in updates]

    def memorised(self) -> Array:
        """Only training on the shared set reproduces the fine detail of its gradient."""
        whitening, gradient = self._layer.whitening, self._layer.gradient
        inverse, probes = whitening.inverse, whitening.probes
        detail = gradient @ inverse
        detail /= math.sqrt(np.vdot(detail, gradient)) or 1.0
        cosines = []
        for change in self._changes():
            cosines.append(abs(np.vdot(change, detail)) / (np.linalg.norm(change @ probes) or 1.0))
        limit = MEMORISED_RATIO * np.median(cosines) + MEMORISED_MARGIN / math.sqrt(len(inverse))
        return np.asarray(np.array(cosines) > limit)

    def foreign(self) -> Array:
        """A backdoor must answer strongly to a pattern that real inputs hardly ever show."""
        if not self._layer.reads_data:
            return np.zeros(len(self._levels), bool)
        peaks = np.array([self._peak(change) for change in self._changes()])
        return np.asarray(peaks > FOREIGN_RATIO * (np.median(peaks) or np.inf))

    def _changes(self) -> Iterator[Array]:
        shape = self._layer.gradient.shape
        return (levels.ravel()[:].astype(np.float32).reshape(shape) for levels in self._levels)

    def _peak(self, change: Array) -> float:
        """The whitened change's largest singular value, for a change of norm 1."""
        inverse, probes = self._layer.whitening.inverse, self._layer.whitening.probes
        change /= np.linalg.norm(change) or 1.0
        block = change @ probes
        outputs = block[:, np.linalg.norm(block, axis=0).argmax()]
        for _ in range(POWER_STEPS):
            outputs = change @ (inverse @ (outputs / (np.linalg.norm(outputs) or 1.0) @ change))
        return math.sqrt(np.linalg.norm(outputs))
