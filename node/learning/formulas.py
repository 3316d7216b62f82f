"""The default metrics, from counts and sums that add up over batches and over members.

Every sum is exact or has a fixed order, so all machines get the same bits. A share of nothing
comes out as NaN.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from node.learning.model.schema import Array

BINS = 64
"""Of the histogram of scores that members add up. The upper half is predicted as yes."""


class Family(IntEnum):
    """Which metrics a task has."""

    LOSS_ONLY = 1
    OWN = 2
    TWO_CLASSES = 3
    LABELS = 4
    NUMBERS = 5
    CLASSES = 6
    PIXELS = 7
    MASK = 8
    TOKENS = 9

    @property
    def names(self) -> Sequence[str]:
        return _FORMULAS[self].names

    def compute(self, rows: Iterable[Array]) -> list[float]:
        with np.errstate(all="ignore"):
            return [float(value) for value in _FORMULAS[self].compute(*rows)]

    def rows_of(self, totals: Array) -> Array:
        """Raises ValueError if there are none of that size."""
        count = _FORMULAS[self].rows
        return totals.reshape(-1, 2 * BINS) if count is None else totals.reshape(count, -1)


def _two_classes(histogram: Array) -> list[float]:
    """The histogram has the negative samples' counts, and then the positive ones'."""
    (true_no, false_yes), (false_no, true_yes) = _confusion(histogram)
    right = np.divide(true_no + true_yes, math.fsum(histogram))
    sensitivity = np.divide(true_yes, true_yes + false_no)
    return [right, _auc(histogram), sensitivity, np.divide(true_no, true_no + false_yes)]


def _labels(*histograms: Array) -> list[float]:
    (true_no, false_yes), (false_no, true_yes) = np.stack([*map(_confusion, histograms)], axis=2)
    right, wrong = true_no + true_yes, false_yes + false_no
    return [
        np.divide(math.fsum(right), math.fsum(right + wrong)),
        _mean(2 * true_yes / (2 * true_yes + wrong)),
        _mean(map(_auc, histograms)),
    ]


def _confusion(histogram: Array) -> Array:
    return np.asarray(np.add.accumulate(histogram.reshape(2, 2, -1), axis=2)[..., -1])


def _auc(histogram: Array) -> float:
    """The chance that a positive sample scores above a negative one, with ties as a half."""
    negatives, positives = histogram.reshape(2, -1)
    wins = math.fsum(positives * (np.add.accumulate(negatives) - negatives / 2))
    return float(np.divide(wins, math.fsum(positives) * math.fsum(negatives)))


def _numbers(count: Array, total: Array, squares: Array, errors: Array) -> Array:
    return np.asarray(1 - errors / (squares - total * total / count))


def _classes(right: Array, guessed: Array, real: Array) -> list[float]:
    return [_accuracy(right, real), _mean(right / real)]


def _pixels(right: Array, guessed: Array, real: Array) -> list[float]:
    overlaps = (right / (guessed + real - right), 2 * right / (guessed + real))
    return [*map(_mean, overlaps), _accuracy(right, real)]


def _mask(right: Array, guessed: Array, real: Array) -> list[float]:
    """Of the foreground."""
    return [*_pixels(right[1:], guessed[1:], real[1:])[:2], _accuracy(right, real)]


def _tokens(right: Array, surprise: Array, count: Array) -> Array:
    return np.concatenate([right / count, np.exp(surprise / count)])


def _accuracy(right: Array, real: Array) -> float:
    return float(np.divide(math.fsum(right), math.fsum(real)))


def _mean(values: Iterable[float]) -> float:
    known = [value for value in values if math.isfinite(value)]
    return math.fsum(known) / len(known) if known else math.nan


class _Formula(NamedTuple):
    names: Sequence[str]
    compute: Callable[..., Iterable[float]]
    rows: int | None
    """None for a histogram of each label."""


_FORMULAS = {
    Family.LOSS_ONLY: _Formula((), lambda _: (), 1),
    Family.OWN: _Formula(("metric",), np.divide, 2),
    Family.TWO_CLASSES: _Formula(
        ("accuracy", "auc", "sensitivity", "specificity"), _two_classes, 1
    ),
    Family.LABELS: _Formula(("label_accuracy", "macro_f1", "macro_auc"), _labels, None),
    Family.NUMBERS: _Formula(("r2",), _numbers, 4),
    Family.CLASSES: _Formula(("accuracy", "balanced_accuracy"), _classes, 3),
    Family.PIXELS: _Formula(("mean_iou", "mean_dice", "pixel_accuracy"), _pixels, 3),
    Family.MASK: _Formula(("iou", "dice", "pixel_accuracy"), _mask, 3),
    Family.TOKENS: _Formula(("token_accuracy", "perplexity"), _tokens, 3),
}
