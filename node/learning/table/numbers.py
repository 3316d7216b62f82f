"""A sheet's numeric columns. What is plain in one column settles 1.234 in another."""

from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from node.errors import DataError
from node.learning.table.cells import DECIMAL_MARKS, parse_numbers, sampled
from node.learning.table.sheet import Sheet

LARGEST = 1e30

type Values = NDArray[np.float64]


class Numbers:
    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet

    def read(self, column: str) -> Values:
        """With NaN where a value is missing."""
        values = self._under_its_mark(column)
        if (huge := np.abs(values) > LARGEST).any():
            raise self._fault(column, int(huge.argmax()), "is too large to be a measurement")
        return values

    def _under_its_mark(self, column: str) -> Values:
        sheet, cells = self._sheet, self._sheet.columns[column]
        if not (readings := _readings(cells)):
            faults = (parse_numbers(cells, mark).is_null().arg_max() or 0 for mark in DECIMAL_MARKS)
            raise self._fault(column, max(faults), "is not a number like the others")
        point, *others = readings.values()
        if not others or np.array_equal(point, others[0], equal_nan=True):
            return point
        row = int(np.argmax(np.nan_to_num(point) != np.nan_to_num(others[0])))
        by_format = "." if sheet.point_is_decimal and "," not in cells[row] else ""
        if len(marks := self._file_marks or by_format) != 1:
            raise DataError(
                f"{sheet.place(column, row)}: {cells[row]!r} may mean {point[row]:g} or "
                f"{others[0][row]:g}; save the file with commas between cells, a decimal point "
                "and no thousands separator"
            )
        return readings[marks]

    @cached_property
    def _file_marks(self) -> str:
        certain = {"".join(_readings(cells)) for cells in self._sheet.columns.values()}
        return "".join(mark for mark in DECIMAL_MARKS if mark in certain)

    def _fault(self, column: str, row: int, fault: str) -> DataError:
        place, cell = self._sheet.place(column, row), self._sheet.columns[column][row]
        return DataError(f"{place}: {cell[:40]!r} {fault}; correct it, or leave the cell empty")


def _readings(cells: pl.Series) -> dict[str, Values]:
    """The column under each decimal mark that makes numbers of all of it."""
    sample = sampled(cells)
    marks = [mark for mark in DECIMAL_MARKS if not parse_numbers(sample, mark).has_nulls()]
    if len(marks) > 1 and not cells.str.contains_any([*DECIMAL_MARKS]).any():
        attempts = dict.fromkeys(marks, parse_numbers(cells, "."))
    else:
        attempts = {mark: parse_numbers(cells, mark) for mark in marks}
    return {mark: values.to_numpy() for mark, values in attempts.items() if not values.has_nulls()}
