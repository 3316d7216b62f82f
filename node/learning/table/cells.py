"""Numbers and categories in the spellings that spreadsheets give them."""

import math
import re
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from node.errors import DataError
from node.learning.table.sheet import Sheet, fold

MISSING = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "\\n", "?", "-", "–", "—", "."))
_NOISE = str.maketrans("−’", "-'", "$€£¥")
_NUMBER = {
    decimal: re.compile(
        rf"[+-]?(?=\{decimal}?\d)(\d*|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)(\{decimal}\d*)?(e[+-]?\d+)?",
        re.ASCII,
    )
    for decimal, group in ((".", ","), (",", "."))
}


def parse_number(cell: str, decimal: str) -> float | None:
    """NaN for a missing value; None if this is no number with that decimal mark."""
    text = fold(cell).translate(_NOISE).strip()
    if text in MISSING or text == "none":
        return math.nan
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    digits = text.removesuffix("%").strip()
    if not _NUMBER[decimal].fullmatch(digits):
        return None
    value = float(re.sub(rf"[^\de+\-{decimal}]", "", digits).replace(",", "."))
    return (value / 100 if text.endswith("%") else value) if math.isfinite(value) else None


def category(cell: str) -> str | None:
    """The form in which categories are compared: " Yes" is "yes", and "1.0" is "1"."""
    text = fold(cell)
    return None if text in MISSING else re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", text)


class Numbers:
    """Reads a sheet's numeric columns. What is plain in one column settles 1.234 in another."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        self._parsed: dict[tuple[str, str], dict[str, float | None]] = {}

    def share(self, column: str) -> float:
        """How many of the cells that are not missing are numbers."""
        point, comma = (self._values(column, mark) for mark in ".,")
        cells = [
            cell for cell in self._sheet.columns[column] if category(cell) not in (None, "none")
        ]
        numbers = sum(point[cell] is not None or comma[cell] is not None for cell in cells)
        return numbers / max(len(cells), 1)

    def read(self, column: str) -> NDArray[np.float64]:
        sheet, cells, marks = self._sheet, self._sheet.columns[column], self._marks(column)
        if not marks:
            values = min(
                (self._values(column, mark) for mark in ".,"),
                key=lambda values: sum(values[cell] is None for cell in cells),
            )
            row = next(row for row, cell in enumerate(cells) if values[cell] is None)
            raise DataError(
                f"{sheet.place(column, row)}: {cells[row][:40]!r} is not a number like the "
                "others; correct it, or leave the cell empty"
            )
        if len(marks) == 2:
            point, comma = (self._values(column, mark) for mark in marks)
            unclear = (cell for cell in point if repr(point[cell]) != repr(comma[cell]))
            if (cell := next(unclear, None)) is not None:
                marks = self._file_marks or (
                    "." if sheet.point_is_decimal and "," not in cell else ""
                )
                if len(marks) != 1:
                    raise DataError(
                        f"{sheet.place(column, cells.index(cell))}: {cell!r} may mean "
                        f"{point[cell]:g} or {comma[cell]:g}; save the file with commas between "
                        "cells, a decimal point and no thousands separator"
                    )
        values = self._values(column, marks[0])
        return np.array([values[cell] for cell in cells], np.float64)

    @cached_property
    def _file_marks(self) -> str:
        certain = {self._marks(column) for column in self._sheet.columns}
        return "".join(mark for mark in ".," if mark in certain)

    def _marks(self, column: str) -> str:
        """The decimal marks under which the whole column is numbers."""
        return "".join(mark for mark in ".," if None not in self._values(column, mark).values())

    def _values(self, column: str, mark: str) -> dict[str, float | None]:
        if (column, mark) not in self._parsed:
            distinct = dict.fromkeys(self._sheet.columns[column])
            self._parsed[column, mark] = {cell: parse_number(cell, mark) for cell in distinct}
        return self._parsed[column, mark]
