"""Boosted trees as a model's tensors, which have room for a fixed number of them.

Each boosting step has one tree for each margin. A tree is complete, and its nodes are numbered
level by level. One that is not split sends all rows to the left.
"""

import json
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from node.errors import ConfigError
from node.learning.model.schema import Array, Tensors

NO_SPLIT = -1
ROWS_AT_ONCE, TREES_AT_ONCE = 2048, 8


class Trees(NamedTuple):
    """The last axis has the nodes or the leaves, and the one before it the margins."""

    features: Array
    thresholds: Array
    """Smaller values go to the left."""
    missing_left: Array
    leaves: Array
    covers: Array
    """Each leaf's sum of second derivatives."""

    @classmethod
    def empty(cls, *shape: int, depth: int) -> Self:
        nodes, leaves = (*shape, 2**depth - 1), (*shape, 2**depth)
        splits = np.full(nodes, NO_SPLIT, np.int32), np.zeros(nodes, "f4"), np.zeros(nodes, bool)
        return cls(*splits, np.zeros(leaves, "f4"), np.zeros(leaves, "f4"))

    @property
    def depth(self) -> int:
        return int(self.leaves.shape[-1]).bit_length() - 1

    def at(self, steps: int | slice) -> Trees:
        return Trees._make(one[steps] for one in self)

    def leaves_of(self, inputs: Array) -> Array:
        """For each tree, the number of the leaf in which each row ends."""
        rows = np.arange(len(inputs))
        places = np.zeros((*self.features.shape[:-1], len(inputs)), np.int64)
        for _ in range(self.depth):
            places = self.descend(inputs, rows, places)
        return np.asarray(places - self.features.shape[-1])

    def descend(self, inputs: Array, rows: Array, places: Array) -> Array:
        """For each tree, from the node that each of those rows is in to its child."""
        *shape, nodes = self.features.shape
        flat = places + nodes * np.arange(np.prod(shape)).reshape(*shape, 1)
        features, thresholds, missing_left = (one.take(flat) for one in self[:3])
        values = inputs.take(rows * inputs.shape[1] + features, mode="clip")
        is_right = (values >= thresholds) | (np.isnan(values) & ~missing_left)
        return np.asarray(2 * places + 1 + (is_right & (features != NO_SPLIT)))

    def values_at(self, leaves: Array) -> Array:
        return np.take_along_axis(self.leaves, leaves, -1).astype(np.float64)


class Columns(NamedTuple):
    """What the model knows of its table."""

    names: Sequence[str]
    scales: Sequence[tuple[float, float]]
    """Each input's mean and deviation. An input of 0 or 1 has 0.5 and 0."""
    outputs: int
    """The number of classes, or 1 for a number."""
    label_scale: tuple[float, float] = (0.0, 1.0)

    @property
    def margins(self) -> int:
        return 1 if self.outputs <= 2 else self.outputs


def check_room(capacity: int, steps: int) -> None:
    if steps > capacity:
        raise ConfigError(
            f"those rounds would bring the model to {steps} trees, and it has room for {capacity}; "
            "a new federation can have a higher capacity in its task.py"
        )


class Ensemble(NamedTuple):
    columns: Columns
    room: Trees
    steps: int
    """How much of the room is filled."""
    intercepts: Array

    @classmethod
    def empty(cls, columns: Columns, depth: int, capacity: int) -> Self:
        room = Trees.empty(capacity, columns.margins, depth=depth)
        return cls(columns, room, 0, np.zeros(columns.margins, "f4"))

    @classmethod
    def read(cls, tensors: Tensors) -> Self:
        columns = Columns(*json.loads(tensors["columns"].tobytes()))
        room = Trees._make(tensors[name] for name in Trees._fields)
        return cls(columns, room, int(tensors["steps"][0]), tensors["intercepts"])

    @property
    def tensors(self) -> dict[str, Array]:
        return self.room._asdict() | {
            "columns": np.frombuffer(json.dumps(self.columns).encode(), np.uint8),
            "steps": np.array([self.steps], np.int32),
            "intercepts": self.intercepts,
        }

    @property
    def trees(self) -> Trees:
        return self.room.at(slice(self.steps))

    @property
    def free(self) -> int:
        return len(self.room.leaves) - self.steps

    def extended(self, intercepts: Array, trees: Trees) -> Self:
        room, steps = Trees._make(one.copy() for one in self.room), self.steps + len(trees.leaves)
        for whole, added in zip(room, trees, strict=True):
            whole[self.steps : steps] = added
        return self._replace(room=room, steps=steps, intercepts=intercepts.astype("f4"))

    def margins_of(self, inputs: Array, known: tuple[Ensemble, Array] | None = None) -> Array:
        """A row for each margin. The trees are added in their order, so it changes no bit to go on
        from the `known` margins of an earlier model."""
        margins, done = np.repeat(self.intercepts.astype("f8")[:, None], len(inputs), axis=1), 0
        if known and self._begins_with(known[0]):
            margins, done = known[1].copy(), known[0].steps
        for start in range(0, len(inputs), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            for first in range(done, self.steps, TREES_AT_ONCE):
                trees = self.trees.at(slice(first, first + TREES_AT_ONCE))
                for values in trees.values_at(trees.leaves_of(inputs[rows])):
                    margins[:, rows] += values
        return margins

    def _begins_with(self, other: Ensemble) -> bool:
        own = (self.intercepts, *self.trees.at(slice(other.steps)))
        return all(map(np.array_equal, own, (other.intercepts, *other.trees), strict=True))
