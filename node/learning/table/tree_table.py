"""A table task for gradient-boosted trees."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, override

import numpy as np

from node.learning.table.columns import Category, Number
from node.learning.table.numbers import Values
from node.learning.table.table import Table
from node.learning.trees.ensemble import Columns

if TYPE_CHECKING:
    from node.learning.trees.forest import Forest


class TreeTable(Table):
    """A number is one input in the file's own unit. All that is missing is NaN."""

    def forest(self, depth: int = 4, capacity: int = 1000) -> Forest:
        """A model with room for `capacity` boosting steps."""
        from node.learning.trees.forest import Forest

        names, scales = [], []
        for column in self.columns:
            if isinstance(column, Number):
                names.append(column.name)
                scales.append((column.mean, column.deviation))
            else:
                names += (f"{column.name}={value}" for value in column.values)
                scales += [(0.5, 0.0)] * column.width
        columns = Columns(names, scales, self.outputs)
        if isinstance(self.label, Number):
            columns = columns._replace(label_scale=(self.label.mean, self.label.deviation))
        return Forest(columns, depth, capacity)

    @override
    def _width(self, column: Number | Category) -> int:
        return 1 if isinstance(column, Number) else column.width

    @override
    def _inputs_of(self, column: Number | Category, values: Values) -> Iterable[np.ndarray]:
        if isinstance(column, Number):
            return [values]
        return (np.where(np.isnan(values), np.nan, hot) for hot in column.encode(values, False))
