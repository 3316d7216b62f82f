"""Numbers and categories in the spellings that spreadsheets give them."""

import math
import re
from collections import Counter
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from node.errors import DataError
from node.learning.table.sheet import Sheet, fold

MISSING = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "\\n", "?", "-", "–", "—", "."))
_NOISE = str.maketrans("−’", "-'", "$€£¥")
_PLAIN = {mark: re.compile(rf"-?\d{{1,99}}(?:\{mark}\d*)?", re.ASCII) for mark in ".,"}
_NUMBER = {
    decimal: re.compile(
        rf"[+-]?(?=\{decimal}?\d)(\d*|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)"
        rf"(\{decimal}\d*)?(e[+-]?\d+)?",
        re.ASCII,
    )
    for decimal, group in ((".", ","), (",", "."))
}


def parse_number(cell: str, decimal: str) -> float | None:
    """NaN for a missing value; None if this is no number with that decimal mark."""
    if _PLAIN[decimal].fullmatch(cell):
        return float(cell.replace(",", "."))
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
        self._parsed: dict[str, dict[str, NDArray[np.float64]]] = {}

    def is_numeric(self, column: str) -> bool:
        """Whether it is meant to be: a few cells of text are then errors, not categories."""
        if readings := self._readings(column):
            return any(not np.isnan(values).all() for values in readings.values())
        counts = Counter(self._sheet.columns[column])
        filled = {cell: n for cell, n in counts.items() if category(cell) not in (None, "none")}
        numbers = sum(
            count
            for cell, count in filled.items()
            if any(parse_number(cell, mark) is not None for mark in ".,")
        )
        return numbers > 0.8 * sum(filled.values())

    def read(self, column: str) -> NDArray[np.float64]:
        sheet, cells, readings = self._sheet, self._sheet.columns[column], self._readings(column)
        if not readings:
            row = max(len(_parse_until_fault(cells, mark)) for mark in ".,")
            raise DataError(
                f"{sheet.place(column, row)}: {cells[row][:40]!r} is not a number like the "
                "others; correct it, or leave the cell empty"
            )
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
        certain = {"".join(self._readings(column)) for column in self._sheet.columns}
        return "".join(mark for mark in ".," if mark in certain)

    def _readings(self, column: str) -> dict[str, NDArray[np.float64]]:
        """The column under each decimal mark that makes numbers of all of it."""
        if column not in self._parsed:
            cells = self._sheet.columns[column]
            attempts = {mark: _parse_until_fault(cells, mark) for mark in ".,"}
            self._parsed[column] = {
                mark: np.array(values)
                for mark, values in attempts.items()
                if len(values) == len(cells)
            }
        return self._parsed[column]


def _parse_until_fault(cells: list[str], mark: str) -> list[float]:
    values = []
    for cell in cells:
        if (value := parse_number(cell, mark)) is None:
            break
        values.append(value)
    return values
