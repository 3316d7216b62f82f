"""Works out a table's description from one site's file."""

import math
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from node.errors import DataError
from node.learning.table.cells import Numbers, category
from node.learning.table.sheet import Sheet, read_sheet
from node.learning.table.table import Category, Number, Table, require_column

MAX_CATEGORIES = 100
MAX_NUMBERED_CLASSES = 10
_IDENTIFIER = re.compile(
    r"\b(id|mrn|index|unnamed|identifier)\b|^(patient|record|row|case) ?(id|no|number)"
)
_DATE_HEADING = re.compile(r"^(date|dob)\b|\b(date|timestamp)$")
_DATE = re.compile(
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}:\d\d|\d.*\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.? \d"
)


class Inference(NamedTuple):
    table: Table
    left_out: dict[str, str]
    """Why, by column."""
    class_counts: list[int]
    rows: int


def infer_table(
    path: Path,
    label: str,
    regression: bool | None = None,
    ignore: Collection[str] = (),
    categorical: Collection[str] = (),
) -> Inference:
    sheet = read_sheet(path, [label])
    target, numbers = require_column(sheet, label), Numbers(sheet)
    ignored, forced = ({require_column(sheet, n) for n in names} for names in (ignore, categorical))
    columns: list[Number | Category] = []
    left_out = {}
    for key in sheet.columns:
        if key == target:
            continue
        if key in ignored:
            left_out[sheet.names[key]] = "as asked"
        elif key in forced:
            columns.append(_category(sheet, key))
        elif reason := _why_useless(sheet, numbers, key):
            left_out[sheet.names[key]] = reason
        else:
            numeric = numbers.is_numeric(key)
            columns.append(_number(sheet, numbers, key) if numeric else _category(sheet, key))
    counts = _counts(sheet, target)
    if len(counts) < 2:
        raise DataError(
            f"{path}: the label {label!r} has {len(counts)} distinct values; it needs two"
        )
    if not columns:
        raise DataError(f"{path} has no column to learn from besides {label!r}")
    if regression is None:
        whole = all(re.fullmatch(r"-?\d+", value) for value in counts)
        regression = numbers.is_numeric(target) and (
            len(counts) > MAX_NUMBERED_CLASSES or not whole
        )
    if regression:
        return Inference(
            Table(label=_number(sheet, numbers, target), columns=columns),
            left_out,
            [],
            len(sheet.lines),
        )
    classes = _category(sheet, target)
    table = Table(label=classes, columns=columns)
    return Inference(table, left_out, [counts[value] for value in classes.values], len(sheet.lines))


def _why_useless(sheet: Sheet, numbers: Numbers, key: str) -> str | None:
    """Identifiers and free text must not become categories, which every member gets to see."""
    numeric = numbers.is_numeric(key)
    if _IDENTIFIER.search(key) or (numeric and _counts_up(sheet.columns[key])):
        return "it looks like an identifier"
    counts = Counter[str]() if numeric else _counts(sheet, key)
    filled = counts.total()
    dated = sum(count for value, count in counts.items() if _DATE.search(value))
    if _DATE_HEADING.search(key) or dated > filled / 2:
        return "it holds dates; give an age or a duration instead"
    if not (numeric or counts):
        return "it is empty"
    if len(counts) == 1 and filled == len(sheet.lines):
        return "it has only one value here"
    if len(counts) > min(MAX_CATEGORIES, max(filled / 2, 2)):
        return "it looks like names or free text"
    return None


def _counts_up(cells: list[str]) -> bool:
    if len(cells) < 10 or not all(cell.isdecimal() and len(cell) < 19 for cell in cells):
        return False
    return bool((np.diff(np.sort([int(cell) for cell in cells])) == 1).all())


def _counts(sheet: Sheet, key: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    for cell, count in Counter(sheet.columns[key]).items():
        if (value := category(cell)) is not None:
            counts[value] += count
    return counts


def _category(sheet: Sheet, key: str) -> Category:
    values = sorted(
        _counts(sheet, key), key=lambda value: (len(value) if value.isdecimal() else 0, value)
    )
    if len(values) > MAX_CATEGORIES:
        raise DataError(
            f"{sheet.path}: {sheet.names[key]!r} has {len(values)} categories; "
            f"the limit is {MAX_CATEGORIES}"
        )
    return Category(name=sheet.names[key], values=values)


def _number(sheet: Sheet, numbers: Numbers, key: str) -> Number:
    """Rounded to two digits of the deviation: enough to scale by, and it tells less."""
    values = numbers.read(key)
    mean = float(np.nanmean(values))
    deviation = (
        float(np.nanstd(values)) if np.nanmin(values) < np.nanmax(values) else abs(mean) or 1
    )
    digits = 1 - math.floor(math.log10(deviation))
    return Number(
        name=sheet.names[key], mean=round(mean, digits), deviation=round(deviation, digits)
    )
