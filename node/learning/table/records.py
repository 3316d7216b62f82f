"""The lines under a table's header, split into columns of text.

Polars splits the lines. It cannot say where a quote or a separator is wrong, so the few lines that
are not plainly regular first go through the `csv` module, which can.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from node.errors import DataError

MAX_CELL_LINES = 1000
LINES_AT_ONCE = 50_000


def parse_lines(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each record, after the number of lines read so far."""
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader)


def as_line(cells: Iterable[str], delimiter: str) -> str:
    return delimiter.join('"' + " ".join(cell.replace('"', '""').split()) + '"' for cell in cells)


def split_columns(
    path: Path, lines: pl.Series, first: int, delimiter: str, headings: list[str]
) -> tuple[list[pl.Series], NDArray[np.int64]]:
    """The cells of `lines[first:]` under each heading, and each row's line number."""
    body = lines[first:]
    irregular = (~_is_regular(body, delimiter, len(headings))).arg_true().to_list()
    kept, mended, done = np.ones(len(body), bool), dict[int, str](), 0
    for index in irregular:
        if index >= done:
            place = f"{path}, line {first + index + 1}"
            cells, count = _record_at(place, body, index, delimiter)
            kept[index : (done := index + count)] = False
            if cells := _fitted(place, cells, headings):
                kept[index], mended[index] = True, as_line(cells, delimiter)
    if mended:
        body = body.scatter(list(mended), list(mended.values()))
    parts = body.filter(kept).to_frame().iter_slices(LINES_AT_ONCE)
    schema = dict.fromkeys(map(str, range(len(headings))), pl.String)
    frames = [pl.DataFrame(schema=schema), *(_cells(part, delimiter, schema) for part in parts)]
    return pl.concat(frames).get_columns(), np.flatnonzero(kept) + first + 1


def _cells(
    lines: pl.DataFrame, delimiter: str, schema: Mapping[str, type[pl.String]]
) -> pl.DataFrame:
    text = lines.write_csv(include_header=False, quote_style="never").encode()
    frame = pl.read_csv(text, has_header=False, separator=delimiter, schema=schema)
    return frame.select(pl.all().fill_null("").str.strip_chars())


def _is_regular(lines: pl.Series, delimiter: str, width: int) -> pl.Series:
    """Whether each line is one whole record with a cell for every heading."""
    regular = lines != ""
    if lines.str.contains('"', literal=True).any():
        mark = re.escape(delimiter).replace("\\\t", r"\t")
        cell = f'(?:[^{mark}"]*|"(?:[^"]|"")*")'
        regular &= lines.str.contains(f"^{cell}(?:{mark}{cell})*$")
        lines = lines.str.replace_all('"[^"]*"', "")
    return regular & (lines.str.count_matches(delimiter, literal=True) == width - 1)


def _record_at(place: str, body: pl.Series, index: int, delimiter: str) -> tuple[list[str], int]:
    """Its cells, and its number of lines. A cell may have line breaks, but not swallow rows."""
    last = min(index + MAX_CELL_LINES, len(body))
    # The reader goes on to the extra line at the end only if a quote is still open.
    lines = (body[number] if number < last else "" for number in range(index, last + 1))
    count, cells = next(parse_lines(lines, delimiter))
    inner = [line for cell in cells if "\n" in cell for line in cell.split("\n")]
    # Two stray quotes in one column leave a row's worth of separators on every line between.
    swallows = sum(line.count(delimiter) for line in inner) == (count - 1) * (len(cells) - 1) > 0
    whole_rows = len(cells) > 2 and any(
        line.count(delimiter) == len(cells) - 1 for line in inner[1:-1]
    )
    if index + count > last or swallows or whole_rows:
        raise DataError(
            f"{place}: a quote opens here and is not closed in this row, so it would swallow "
            "the rows below; remove it, or put the whole cell in quotes"
        )
    return cells, count


def _fitted(place: str, cells: list[str], headings: list[str]) -> list[str]:
    """With one cell for each heading; none for an empty row or a note."""
    width = max(index for index, heading in enumerate(headings) if heading.strip()) + 1
    if len(cells) < width and not any(map(str.strip, cells[1:])):
        return []
    if len(cells) < width or any(map(str.strip, cells[len(headings) :])):
        raise DataError(
            f"{place} has {len(cells)} cells under {width} headings; "
            "a separator or a quote is missing or too many"
        )
    return (cells + [""] * len(headings))[: len(headings)]
