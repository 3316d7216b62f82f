"""The best split of each node, by XGBoost's gain (Chen and Guestrin, 2016).

A histogram's cell is one integer, with the sum of second derivatives in its low bits and the sum
of first derivatives above them.
"""

from typing import NamedTuple

import numpy as np

from node.learning.model.schema import Array
from node.learning.trees.bins import Bins

HESSIAN_BITS = 30
UNITS = 2**29
"""What the rows of all members weigh together."""
MAX_STEP = 4.0
"""Of a leaf, before the learning rate. Newton's step has no bound where a class is rare."""


class Penalties(NamedTuple):
    """In `UNITS`."""

    reg_lambda: float
    min_child_weight: float
    min_split_loss: float


class Split(NamedTuple):
    cell: Array
    """The last whose rows go to the left."""
    missing_left: Array
    left: Array
    """The sum over those rows."""
    is_made: Array


def packed(gradients: Array, hessians: Array) -> Array:
    return np.asarray((gradients << HESSIAN_BITS) + hessians)


def unpacked(sums: Array) -> tuple[Array, Array]:
    return (sums >> HESSIAN_BITS).astype("f8"), (sums & (2**HESSIAN_BITS - 1)).astype("f8")


def best_splits(histograms: Array, bins: Bins, penalties: Penalties) -> Split:
    """`histograms` has a row for each node. Of equal gains, the first wins."""
    running = np.cumsum(histograms, axis=1)
    before = (running - histograms)[:, bins.starts[:-1]]
    below, total = running - before[:, bins.inputs], running[:, bins.starts[1] - 1, None]
    missing = histograms[:, bins.starts[1:] - 1][:, bins.inputs]
    lefts = np.hstack([below, below + missing])
    gains = _worth(lefts, penalties) + _worth(total - lefts, penalties)
    gains[:, np.tile(np.isnan(bins.thresholds), 2)] = -np.inf
    best, nodes = gains.argmax(axis=1), np.arange(len(histograms))
    is_made = gains[nodes, best] > _worth(total[:, 0], penalties) + penalties.min_split_loss
    left, cell = lefts[nodes, best], best % bins.size
    # If the node had no missing value, a later one follows the greater part of its rows.
    is_heavier = unpacked(left)[1] > unpacked(total[:, 0] - left)[1]
    missing_left = np.where(missing[nodes, cell] == 0, is_heavier, best >= bins.size)
    return Split(cell, missing_left, left, is_made)


def leaf_factors(sums: Array, rate: float, penalties: Penalties) -> Array:
    """A leaf's value is this times its sum of first derivatives, and so is each member's part."""
    gradients, hessians = unpacked(sums)
    return np.asarray(
        -rate / np.maximum(hessians + penalties.reg_lambda, np.abs(gradients) / MAX_STEP)
    )


def _worth(sums: Array, penalties: Penalties) -> Array:
    gradients, hessians = unpacked(sums)
    worth = gradients * gradients / (hessians + penalties.reg_lambda)
    is_allowed = (hessians >= penalties.min_child_weight) & (hessians > 0)
    return np.asarray(np.where(is_allowed, worth, -np.inf))
