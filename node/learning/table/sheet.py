"""A table file as people save it, read into named columns of text."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import charset_normalizer
from python_calamine import CalamineError, CalamineWorkbook

from node.errors import DataError

MAX_BYTES = 2 << 30
HEADER_WITHIN = 100
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_UNIT = re.compile(r"([(\[].*[)\]]|-)?")
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|average|mean|count):?")

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Sheet:
    path: Path
    names: dict[str, str]
    """Each column's heading as written, by `heading_key`."""
    columns: dict[str, list[str]]
    lines: list[int]
    point_is_decimal: bool
    """Known from the kind of file, whatever its numbers look like."""

    def place(self, column: str, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}, column {self.names[column]!r}"


def fold(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def heading_key(text: str) -> str:
    return fold(text.replace("_", " ").replace("\ufeff", ""))


def read_sheet(path: Path, known: Collection[str]) -> Sheet:
    """The header is the early row that has the most of the `known` headings; the separator is the
    one under which it does. Whatever stands above it is a title."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise DataError(f"{path} is larger than {MAX_BYTES >> 30} GiB; write a task.py for it")
        if path.suffix.lower() in _WORKBOOKS:
            workbook = CalamineWorkbook.from_path(path)
            sheets = [_workbook_rows(workbook, name) for name in workbook.sheet_names]
            return _best(path, [(rows, True) for rows in sheets], known)
        text = charset_normalizer.from_path(
            path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1
        ).best()
        if text is None:
            raise DataError(f"{path} is not text; save it as CSV (UTF-8) or XLSX")
        return _best(path, [(_csv_rows(str(text), mark), mark == ",") for mark in ",;\t|"], known)
    except (OSError, CalamineError, csv.Error) as error:
        raise DataError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or error}"
        ) from None


def _csv_rows(text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        yield reader.line_num, cells


def _workbook_rows(workbook: CalamineWorkbook, name: str) -> Iterator[Row]:
    for line, cells in enumerate(
        workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(False), 1
    ):
        yield line, [str(cell) for cell in cells]


def _best(path: Path, readings: list[tuple[Iterator[Row], bool]], known: Collection[str]) -> Sheet:
    wanted = {heading_key(name) for name in known}
    starts = [list(islice(rows, HEADER_WITHIN)) for rows, _ in readings]
    candidates = [
        (len(wanted & keys), len(keys - {""}), -reading, -position)
        for reading, start in enumerate(starts)
        for position, keys in enumerate({*map(heading_key, cells)} for _, cells in start)
    ]
    if not candidates or not max(candidates)[1]:
        raise DataError(f"{path} is empty")
    _, _, reading, position = max(candidates)
    (rest, point_is_decimal), start = readings[-reading], starts[-reading]
    header = start[-position][1]
    keys = [heading_key(cell) for cell in header]
    for key in keys:
        if key and keys.count(key) > 1:
            raise DataError(f"{path} has two columns named {key!r}; rename one")
    rows = list(_records(path, keys, (*start[1 - position :], *rest)))
    rows = _without_units_and_totals(rows)
    columns = list(zip(*(cells for _, cells in rows), strict=False)) or [()] * len(keys)
    return Sheet(
        path,
        {key: cell.strip() for key, cell in zip(keys, header, strict=True) if key},
        {key: [*map(str.strip, columns[index])] for index, key in enumerate(keys) if key},
        [line for line, _ in rows],
        point_is_decimal,
    )


def _records(path: Path, keys: list[str], rows: Iterable[Row]) -> Iterator[Row]:
    width = max(index for index, key in enumerate(keys) if key) + 1
    for line, cells in rows:
        if not any(map(str.strip, cells)):
            continue
        if heading_key(cells[0]) == keys[0] and [*map(heading_key, cells)] == keys:
            continue  # Files that were joined repeat the header.
        if len(cells) < width and not any(map(str.strip, cells[1:])):
            continue  # A note under the table.
        if len(cells) < width or any(map(str.strip, cells[len(keys) :])):
            raise DataError(
                f"{path}, line {line} has {len(cells)} cells under {width} headings; "
                "a separator or a quote is missing or too many"
            )
        yield line, cells


def _without_units_and_totals(rows: list[Row]) -> list[Row]:
    """A first row that is all in brackets gives units; last rows may sum the others up."""
    if rows and all(_UNIT.fullmatch(cell.strip()) for cell in rows[0][1]):
        rows = rows[1:]
    while rows:
        index, word = next((n, fold(cell)) for n, cell in enumerate(rows[-1][1]) if cell.strip())
        if not _TOTAL.fullmatch(word) or any(fold(cells[index]) == word for _, cells in rows[:-1]):
            break
        rows = rows[:-1]
    return rows
