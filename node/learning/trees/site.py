"""One member's answers to the questions of a growth, and its part of each leaf."""

from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from incentives.shapley import quadrature
from node.learning.model.schema import Array
from node.learning.trees.ensemble import Ensemble
from node.learning.trees.growth import Census, Grown, Level, Question
from node.learning.trees.losses import MAX_RESIDUAL, derivatives, mean_loss, targets_of
from node.learning.trees.splits import UNITS, packed, unpacked

if TYPE_CHECKING:
    from node.learning.data.samples import Samples

POINTS = 2
LEARNABLE = 1 / 3
"""Scores are parts of this much of the loss, since most of a table's loss is usually noise."""


class Rows(NamedTuple):
    inputs: Array
    labels: Array

    @classmethod
    def of(cls, samples: Samples) -> Self:
        return cls(*(tensor.numpy() for tensor in samples.batch(samples.rows)))


class Site:
    def __init__(
        self, base: Ensemble, train: Rows, share: float, subsample: float, seed: int
    ) -> None:
        """`share` is of all members' weight. `seed` must be secret: the rows that it leaves out
        blur the difference between two sums."""
        self._base, self._train = base, train
        self._share, self._subsample, self.random = share, subsample, np.random.default_rng(seed)
        self._outputs = base.columns.outputs
        self._targets = targets_of(train.labels, self._outputs)
        nothing: Array = np.zeros(0)
        self._margins = self._cells = self._rows = self._words = self._places = nothing
        self.known: tuple[Ensemble, Array] | None = None
        """The rows' margins under an earlier model, and after the census under the base."""
        self._sums: list[Array] = []
        """Of the first derivatives in each finished tree's leaves."""

    def answer(self, question: Question) -> Array:
        return (
            self._census(question) if isinstance(question, Census) else self._histograms(question)
        )

    def change(self, grown: Grown) -> Array:
        """Of the new leaves. The mean of all members' changes, by their shares, is the leaves."""
        self._finish_step(grown)
        return np.asarray(np.reshape(self._sums, grown.factors.shape) * grown.factors / self._share)

    def derivatives(self, margins: Array, targets: Array) -> tuple[Array, Array]:
        return derivatives(margins, targets, self._outputs)

    def _census(self, census: Census) -> Array:
        self._margins = self._base.margins_of(self._train.inputs, self.known)
        rows, self.known = self._draw(), (self._base, self._margins.copy())
        residuals, _ = self.derivatives(self._margins[:1, rows], self._targets[:1, rows])
        weights, counts = self._whole(np.ones(len(rows))), np.zeros(census.grid.size, np.int64)
        for cells in census.grid.cells_of(self._train.inputs[rows]):
            np.add.at(counts, cells, weights)
        targets = self._whole(self._targets[:, rows].clip(-MAX_RESIDUAL, MAX_RESIDUAL))
        return np.concatenate(
            [
                counts,
                targets.sum(axis=1),
                [self._whole(residuals * residuals).sum(), weights.sum(), len(self._train.labels)],
            ]
        )

    def _histograms(self, level: Level) -> Array:
        if level.depth == 0:
            self._start_step(level)
        tree, size = level.grown.trees.at(level.step), level.bins.size
        if level.depth:
            self._places = tree.descend(self._train.inputs, self._rows, self._places)
        slots = np.where(level.wanted.ravel(), level.wanted.cumsum() - 1, -1).reshape(
            level.wanted.shape
        )
        histograms = np.zeros(level.size, np.int64)
        own = np.take_along_axis(slots, self._places - (2**level.depth - 1), axis=1)
        for slot, words in zip(own, self._words, strict=True):
            chosen = np.flatnonzero(slot >= 0)
            rows, starts, words = self._rows[chosen], slot[chosen] * size, words[chosen]
            for cells in self._cells:
                np.add.at(histograms, starts + cells.take(rows), words)
        return histograms

    def _start_step(self, level: Level) -> None:
        if level.step:
            self._finish_step(level.grown)
        else:
            self._cells = level.bins.cells_of(self._train.inputs)
            self._margins += (level.grown.intercepts - self._base.intercepts)[:, None]
        self._rows = rows = self._draw()
        both = self.derivatives(self._margins[:, rows], self._targets[:, rows])
        self._words = packed(*map(self._whole, both))
        self._places = np.zeros(self._words.shape, np.int64)

    def _finish_step(self, grown: Grown) -> None:
        if len(self._sums) < len(grown.factors):
            tree = grown.trees.at(len(self._sums))
            leaves = tree.leaves_of(self._train.inputs)
            self._margins += tree.values_at(leaves)
            gradients = unpacked(self._words)[0]
            self._sums.append(_by_leaf(leaves[:, self._rows], gradients, tree.leaves.shape[-1]))

    def _draw(self) -> Array:
        return np.flatnonzero(self.random.random(len(self._train.labels)) < self._subsample)

    def _whole(self, values: Array) -> Array:
        """Weighted, and rounded at random so that small values still count in a large table."""
        scaled = values * (self._share * UNITS / len(self._train.labels))
        return np.asarray(np.floor(scaled + self.random.random(values.shape)), np.int64)


def scoring_gradient(base: Ensemble, grown: Grown, holdout: Rows) -> Array:
    """Of the hold-out's loss by the new leaves, on the way from 0 to their values.

    It is blind to a shift of all margins, or sites would be scored by their share of cases.
    """
    outputs, leaves = base.columns.outputs, grown.trees.leaves_of(holdout.inputs)
    start = base._replace(intercepts=grown.intercepts).margins_of(holdout.inputs)
    step, targets = grown.trees.values_at(leaves).sum(axis=0), targets_of(holdout.labels, outputs)
    points = zip(*quadrature(POINTS), strict=True)
    mean = np.sum([w * derivatives(start + t * step, targets, outputs)[0] for t, w in points], 0)
    size, covers = grown.factors.shape[-1], grown.trees.covers
    sums = np.reshape([_by_leaf(one, mean, size) for one in leaves], grown.factors.shape)
    sums -= sums.sum(-1, keepdims=True) * covers / covers.sum(-1, keepdims=True).clip(1e-9)
    scale = LEARNABLE * max(mean_loss(start, targets, outputs), 1e-9)
    return np.asarray(sums / len(holdout.labels) / scale)


def _by_leaf(leaves: Array, values: Array, size: int) -> Array:
    return np.array([np.bincount(*pair, size) for pair in zip(leaves, values, strict=True)])
