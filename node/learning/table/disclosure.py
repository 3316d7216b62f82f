"""Which of a column's values describe enough people to be written into a task.

Rows are not people: one patient can have fifty visits. So the rows of each value are also counted
by the file's identifiers and, in case it has none, by how little their other cells vary.
"""

from collections.abc import Collection, Mapping
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from node.learning.table.cells import MISSING
from node.learning.table.sheet import Sheet

MIN_PEOPLE = 10
SAMPLE_ROWS = 300
NARROWER = 2.5
"""A value is withheld if its rows have this many times fewer distinct cells than chance gives."""


class Disclosure:
    def __init__(self, sheet: Sheet, identifiers: Collection[str]) -> None:
        self._sheet, self._identifiers = sheet, identifiers

    def is_common(self, column: str, rows: NDArray[np.intp], vouched: bool = False) -> bool:
        """Of the value that `rows` have. If its owner has `vouched` that the column holds
        categories, only rows and identifiers count."""
        if len(rows) < MIN_PEOPLE:
            return False
        if len(rows) > SAMPLE_ROWS:
            rows = np.random.default_rng(0).choice(rows, SAMPLE_ROWS, replace=False)
        fixed = 0
        for key, shares in self._shares.items():
            cells = _filled(self._sheet.columns[key].gather(rows))
            if key == column or not 0 < (distinct := cells.n_unique()) < MIN_PEOPLE:
                continue
            if key in self._identifiers and len(shares) >= MIN_PEOPLE:
                return False
            by_chance = 0 if vouched else (1 - (1 - shares) ** len(cells)).sum()
            fixed += bool(distinct == 1 and by_chance > NARROWER)
            if by_chance >= max(NARROWER * distinct, 7.5) or fixed > 1:
                return False
        return True

    @cached_property
    def _shares(self) -> Mapping[str, NDArray[np.float64]]:
        """Of each column's distinct cells."""
        found = {}
        for key, cells in self._sheet.columns.items():
            sample = _filled(cells.sample(min(len(cells), 20 * SAMPLE_ROWS), seed=0))
            found[key] = sample.unique_counts().to_numpy() / max(len(sample), 1)
        return found


def _filled(cells: pl.Series) -> pl.Series:
    lower = cells.str.to_lowercase()
    return lower.filter(~lower.is_in(MISSING))
