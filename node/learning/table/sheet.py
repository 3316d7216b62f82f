"""A table file as people save it, read into named columns of text."""

import csv
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple, Self

import charset_normalizer
import numpy as np
import polars as pl
from numpy.typing import NDArray
from python_calamine import CalamineError, CalamineWorkbook

from node.errors import DataError
from node.learning.table.cells import MISSING, fold, is_number, is_numeric
from node.learning.table.records import as_line, parse_lines, split_columns

MAX_BYTES = 2 << 30
HEADER_WITHIN = 100
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_PLAINLY_A_UNIT = re.compile(r"[(\[].*[)\]]|[-–—=]*")
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|average|mean|count):?")


@dataclass(frozen=True)
class Sheet:
    path: Path
    names: dict[str, str]
    """Each column's heading as written, by `heading_key`."""
    columns: dict[str, pl.Series]
    lines: NDArray[np.int64]
    point_is_decimal: bool
    """Known from the kind of file, whatever its numbers look like."""

    def place(self, column: str, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}, column {self.names[column]!r}"

    def key_of(self, name: str) -> str:
        if (key := heading_key(name)) not in self.columns:
            close = get_close_matches(key, self.columns, 1)
            hint = f"is it {self.names[close[0]]!r}? " if close else ""
            found = ", ".join(list(self.names.values())[:30])[:600]
            raise DataError(f"{self.path} has no column {name!r}; {hint}Its headings are: {found}")
        return key

    def row(self, index: int) -> list[str]:
        return [cells[index] for cells in self.columns.values()]

    def where(self, kept: NDArray[np.bool_]) -> Self:
        if kept.all():
            return self
        mask = pl.Series(kept)
        columns = {key: cells.filter(mask) for key, cells in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[kept])


class _Reading(NamedTuple):
    """One way to read a file: a separator, or a workbook's sheet."""

    lines: pl.Series
    delimiter: str


def heading_key(text: str) -> str:
    return fold(text.replace("_", " ").replace("\ufeff", ""))


def read_sheet(path: Path, known: Collection[str]) -> Sheet:
    """The header is the early row that has the most of the `known` headings; the separator is the
    one under which it does. Whatever stands above it is a title."""
    try:
        (lines, delimiter), first, header = _find_header(path, _readings(path), known)
        keys = [heading_key(cell) for cell in header]
        for key in keys:
            if key and keys.count(key) > 1:
                raise DataError(f"{path} has two columns named {key!r}; rename one")
        columns, numbers = split_columns(path, lines, first, delimiter, keys)
    except (OSError, CalamineError, csv.Error) as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"cannot read {path}: {reason}") from None
    names = {key: cell.strip() for key, cell in zip(keys, header, strict=True) if key}
    named = {key: cells for key, cells in zip(keys, columns, strict=True) if key}
    sheet = Sheet(path, names, named, numbers, delimiter == ",")
    return sheet.where(_data_rows(sheet))


def _readings(path: Path) -> list[_Reading]:
    if path.stat().st_size > MAX_BYTES:
        raise DataError(f"{path} is larger than {MAX_BYTES >> 30} GiB; write a task.py for it")
    if path.suffix.lower() in _WORKBOOKS:
        book = CalamineWorkbook.from_path(path)
        sheets = (book.get_sheet_by_name(n, load_merged_cells=False) for n in book.sheet_names)
        texts = ([as_line(map(str, row), ",") for row in one.to_python(False)] for one in sheets)
        return [_Reading(pl.Series(lines, dtype=pl.String), ",") for lines in texts]
    encodings = ["utf_8", "utf_16", "cp1252"]
    if (
        text := charset_normalizer.from_path(path, cp_isolation=encodings, threshold=1).best()
    ) is None:
        raise DataError(f"{path} is not text; save it as CSV (UTF-8) or XLSX")
    data = str(text).replace("\r\n", "\n").replace("\r", "\n").replace("\0", "").encode()
    del text
    lines = pl.read_lines(data).to_series()
    return [_Reading(lines, delimiter) for delimiter in ",;\t|"]


def _find_header(
    path: Path, readings: list[_Reading], known: Collection[str]
) -> tuple[_Reading, int, list[str]]:
    """The reading, the number of lines up to and including the header, and its cells."""
    wanted = {heading_key(name) for name in known}

    def fit(candidate: tuple[_Reading, int, list[str]]) -> tuple[int, int]:
        keys = {*map(heading_key, candidate[2])} - {""}
        return len(wanted & keys), len(keys)

    candidates = [
        (reading, *record)
        for reading in readings
        for record in parse_lines(reading.lines.head(HEADER_WITHIN), reading.delimiter)
    ]
    if not any(fit(candidate)[1] for candidate in candidates):
        raise DataError(f"{path} is empty")
    return max(candidates, key=fit)


def _data_rows(sheet: Sheet) -> NDArray[np.bool_]:
    """All but empty rows, repeated headers, a row of units, and totals and notes at the end."""
    kept = np.zeros(len(sheet.lines), bool)
    for cells in sheet.columns.values():
        kept |= (cells != "").to_numpy()
    key, cells = next(iter(sheet.columns.items()))
    spellings = [key, sheet.names[key].lower(), "\ufeff" + sheet.names[key].lower()]
    for row in cells.str.to_lowercase().is_in(spellings).arg_true():
        kept[row] &= [*map(heading_key, sheet.row(row))] != [*sheet.columns]
    rows = np.flatnonzero(kept)
    if len(rows) and _gives_units(sheet, int(rows[0])):
        kept[rows[0]] = False
    for row in map(int, rows[:0:-1]):
        if not _is_footer(sheet, row):
            break
        kept[row] = False
    return kept


def _gives_units(sheet: Sheet, row: int) -> bool:
    """It has no number, and either words above numbers or nothing but brackets and dashes."""
    cells = dict(zip(sheet.columns, sheet.row(row), strict=True))
    if all(map(_PLAINLY_A_UNIT.fullmatch, cells.values())):
        return True
    if is_number(pl.Series([*cells.values()])).any():
        return False
    words = [
        key
        for key, cell in cells.items()
        if fold(cell) not in MISSING and is_numeric(sheet.columns[key][row + 1 :])
    ]
    return bool(words) and not any(
        (sheet.columns[key] == cell).sum() > 1 and not _PLAINLY_A_UNIT.fullmatch(cell)
        for key, cell in cells.items()
    )


def _is_footer(sheet: Sheet, row: int) -> bool:
    filled = [(key, cell) for key, cell in zip(sheet.columns, sheet.row(row), strict=True) if cell]
    key, text = filled[0]
    is_note = len(filled) == 1 and len(sheet.columns) > 2 and " " in text
    return bool(is_note or _TOTAL.fullmatch(fold(text))) and (sheet.columns[key] == text).sum() == 1
