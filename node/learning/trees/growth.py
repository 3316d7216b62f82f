"""A round's trees as they follow from a series of sums over all members' rows.

It sees nothing but those sums. Members run it as they add them up, and validators and auditors run
it again on the record.
"""

from collections.abc import Generator, Sequence
from typing import NamedTuple

import numpy as np

from node.config.settings import Settings
from node.learning.model.schema import Array
from node.learning.trees.bins import Bins
from node.learning.trees.ensemble import Ensemble, Trees
from node.learning.trees.losses import intercepts_for
from node.learning.trees.splits import UNITS, Penalties, best_splits, leaf_factors, unpacked
from p2p.errors import MalformedError


class Census(NamedTuple):
    """Asks for the counts on the grid, the sums of each target and of the squared residuals,
    and the rows' weight and number."""

    grid: Bins
    margins: int

    @property
    def size(self) -> int:
        return self.grid.size + self.margins + 3


class Grown(NamedTuple):
    intercepts: Array
    trees: Trees
    factors: Array
    """From a leaf's sum of first derivatives to its value."""


class Level(NamedTuple):
    """Asks for the histograms of some nodes of the trees that are growing."""

    bins: Bins
    grown: Grown
    step: int
    depth: int
    wanted: Array
    """For each margin and each node of that depth."""

    @property
    def size(self) -> int:
        return int(self.wanted.sum()) * self.bins.size


type Question = Census | Level
type Growth = Generator[Question, Array, Grown]


def grow(base: Ensemble, settings: Settings, round: int) -> Growth:
    """Is sent the sum that answers each question."""
    columns, steps = base.columns, min(settings.trees, base.free)
    census = Census(Bins.grid(columns.scales), columns.margins)
    counts, targets, (squares, weight, rows) = np.split((yield census), [census.grid.size, -3])
    bins, intercepts = census.grid.quantiles(counts), base.intercepts
    if not base.steps:
        intercepts = intercepts_for(targets / max(weight, 1), columns.outputs).astype("f4")
    row = UNITS / max(int(rows), 1)
    noise = abs(squares / max(weight, 1)) if columns.outputs == 1 else 1.0
    limits = (settings.reg_lambda, settings.min_child_weight, settings.min_split_loss * noise)
    penalties = Penalties(*(limit * row for limit in limits))
    trees = Trees.empty(steps, columns.margins, depth=base.room.depth)
    grown = Grown(intercepts, trees, np.zeros(trees.leaves.shape))
    for step in range(steps):
        sums = yield from _split(bins, grown, step, penalties)
        gradients, hessians = unpacked(sums)
        grown.factors[step] = leaf_factors(sums, settings.rate_in(round), penalties)
        trees.leaves[step], trees.covers[step] = grown.factors[step] * gradients, hessians / row
    return grown


def regrow(growth: Growth, sums: Sequence[bytes]) -> Grown:
    question, left = next(growth), len(sums)
    try:
        for data in sums:
            if len(data) != 8 * question.size:
                break
            left -= 1
            question = growth.send(np.frombuffer(data, "<i8"))
    except StopIteration as end:
        if not left:
            return end.value  # type: ignore[no-any-return]
    raise MalformedError("the sums are not those that the trees ask for")


def _split(
    bins: Bins, grown: Grown, step: int, penalties: Penalties
) -> Generator[Level, Array, Array]:
    """Fills in one step's splits, and returns its leaves' sums. Only left children are asked for,
    since a right one is the rest of its parent."""
    tree = grown.trees.at(step)
    is_open = np.ones((len(tree.leaves), 1), bool)
    histograms = (yield Level(bins, grown, step, 0, is_open)).reshape(-1, bins.size)
    sums = histograms[:, : bins.starts[1]].sum(axis=1, keepdims=True)
    for depth in range(tree.depth):
        split, made = best_splits(histograms, bins, penalties), is_open.copy()
        made[is_open], lefts = split.is_made, sums.copy()
        cell, missing_left, left = (one[split.is_made] for one in split[:3])
        found = (bins.inputs[cell], bins.thresholds[cell], missing_left)
        for whole, values in zip(tree, found, strict=False):
            whole[:, 2**depth - 1 : 2 ** (depth + 1) - 1][made] = values
        lefts[made], parents = left, histograms[split.is_made]
        sums, is_open, histograms = _paired(lefts, sums - lefts), _paired(made, made), parents
        if made.any() and depth + 1 < tree.depth:
            level = Level(bins, grown, step, depth + 1, _paired(made, np.zeros_like(made)))
            children = (yield level).reshape(parents.shape)
            histograms = np.hstack([children, parents - children]).reshape(-1, bins.size)
    return sums


def _paired(lefts: Array, rights: Array) -> Array:
    return np.stack([lefts, rights], axis=-1).reshape(len(lefts), -1)
