"""Works out a table's description from one site's file."""

import math
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from node.errors import DataError
from node.learning.table.cells import MISSING, category, is_numeric, sampled
from node.learning.table.columns import OTHER, Category, Number
from node.learning.table.disclosure import MIN_PEOPLE, Disclosure
from node.learning.table.identifiers import is_identifier
from node.learning.table.numbers import Numbers
from node.learning.table.scales import NINES, Scale, never_reaches_zero
from node.learning.table.sheet import Sheet, read_sheet
from node.learning.table.table import Table

MAX_CATEGORIES = 100
MAX_NUMBERED_CLASSES = 10
_DATE_HEADING = re.compile(r"^(date|dob)\b|\b(date|timestamp)$")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE = (
    rf"(?i)\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}|\d{{1,2}}:\d\d|\d.*\b{_MONTH}|{_MONTH}[a-z]*\.? \d"
)
_REGIONS = {"eu", "emea", "apac", "latam", "europe", "asia", "africa"}
_NEGATIVE = re.compile(
    r"-|0|n|false|alive|well|healthy|benign|normal|neg|negative|(no|non|not)\b.*"
)
_GRADE = re.compile(r"\d|\W+")


class Inference(NamedTuple):
    table: Table
    left_out: dict[str, str]
    """Why, by column."""
    class_counts: list[int]
    rows: int
    withheld: dict[str, int]
    """By column, the rows whose value is too rare to be shared."""


class _UnusableError(Exception):
    """Says why a column is left out."""


def infer_table(
    path: Path,
    label: str,
    regression: bool | None = None,
    ignore: Collection[str] = (),
    categorical: Collection[str] = (),
) -> Inference:
    sheet = read_sheet(path, [label])
    target = sheet.key_of(label)
    ignored, forced = ({*map(sheet.key_of, names)} for names in (ignore, categorical))
    profile = _Profile(sheet := sheet.where(_labelled(sheet, target)), target, forced)
    described = profile.label(regression)
    columns, left_out = [], {}
    for key, name in sheet.names.items():
        try:
            if key in ignored:
                raise _UnusableError("as asked")
            columns += [profile.column(key)] if key != target else []
        except _UnusableError as reason:
            left_out[name] = str(reason)
    if not columns:
        reasons = "".join(f"; left out {name!r}: {why}" for name, why in left_out.items())
        raise DataError(f"{path} has no column to learn from besides {label!r}{reasons[:600]}")
    table = Table(version=2, label=described, columns=columns)
    return Inference(table, left_out, profile.class_counts, len(sheet.lines), profile.withheld)


class _Profile:
    def __init__(self, sheet: Sheet, target: str, forced: Collection[str]) -> None:
        self._sheet, self._target, self._forced = sheet, target, forced
        self._numbers = Numbers(sheet)
        self._identifiers = {
            key
            for key, cells in sheet.columns.items()
            if key != target and key not in forced and is_identifier(sheet.names[key], cells)
        }
        self._disclosure = Disclosure(sheet, self._identifiers)
        self.withheld: dict[str, int] = {}
        self.class_counts: list[int] = []

    def label(self, regression: bool | None) -> Number | Category:
        key, sheet = self._target, self._sheet
        place, cells = f"{sheet.path}: the label {sheet.names[key]!r}", sheet.columns[key]
        values = {*map(category, sampled(cells.unique()))}
        if len(values) < 2:
            raise DataError(f"{place} has {len(values)} distinct values; it needs two")
        if regression is None:
            are_classes = all(re.fullmatch(r"-?\d+", value) for value in values)
            regression = is_numeric(cells) and (
                len(values) > MAX_NUMBERED_CLASSES or not are_classes
            )
        try:
            return self._number(key) if regression else self._classes(key, len(values))
        except _UnusableError as reason:
            raise DataError(f"{place} cannot be learnt: {reason}") from None

    def column(self, key: str) -> Number | Category:
        if key in self._forced:
            return self._category(key)
        if key in self._identifiers:
            raise _UnusableError("it looks like an identifier")
        cells = self._sheet.columns[key]
        if not _DATE_HEADING.search(key) and is_numeric(cells):
            return self._number(key)
        sample = sampled(cells.filter(cells != ""))
        if _DATE_HEADING.search(key) or sample.str.contains(_DATE).sum() > len(sample) / 2:
            raise _UnusableError("it holds dates; give an age or a duration instead")
        return self._category(key)

    def _number(self, key: str) -> Number:
        """Rounded to two digits of the deviation: enough to scale by, and it tells less."""
        cells = self._numbers.read(key)
        values = cells[~np.isnan(cells)]
        if len(values) < MIN_PEOPLE:
            raise _UnusableError(f"it has fewer than {MIN_PEOPLE} numbers")
        if values.min() == values.max():
            raise _UnusableError("it has only one value here")
        is_input = key != self._target
        if is_input and 0 < len(plain := values[~np.isin(values, NINES)]) < len(values):
            values = values[~_rounded(Scale.of(plain)).are_codes(values)]
        # Where both are common, an empty cell is the file's way to say "not measured".
        zero_is_meant = min((values == 0).sum(), np.isnan(cells).sum()) >= MIN_PEOPLE
        positive = is_input and not zero_is_meant and never_reaches_zero(values)
        mean, deviation = _rounded(Scale.of(values[values > 0] if positive else values))
        return Number(
            name=self._sheet.names[key], mean=mean, deviation=deviation, positive=positive
        )

    def _category(self, key: str) -> Category:
        name, vouched = self._sheet.names[key], key in self._forced
        groups = _groups(self._sheet, key)
        filled = sum(map(len, groups.values()))
        if not vouched and self._sheet.columns[key].n_unique() > 10 * MAX_CATEGORIES:
            raise _UnusableError("it looks like names or free text")
        if not vouched and (not groups or (len(groups) == 1 and filled == len(self._sheet.lines))):
            raise _UnusableError("it has only one value here" if groups else "it is empty")
        common = [v for v, rows in groups.items() if self._disclosure.is_common(key, rows, vouched)]
        if not (common or vouched):
            raise _UnusableError(f"each of its values may describe fewer than {MIN_PEOPLE} people")
        values = sorted(common[:MAX_CATEGORIES], key=_natural)
        if rare := filled - sum(len(groups[value]) for value in values):
            self.withheld[name] = rare
        return Category(name=name, values=[*values, OTHER])

    def _classes(self, key: str, count: int) -> Category:
        """The names of two classes, or grades, state the question and describe nobody."""
        if count > MAX_CATEGORIES:
            raise _UnusableError(f"it has more than {MAX_CATEGORIES} classes")
        name, groups = self._sheet.names[key], _groups(self._sheet, key)
        values = sorted(
            (
                value
                for value, rows in groups.items()
                if count == 2
                or _GRADE.fullmatch(value)
                or self._disclosure.is_common(key, rows, True)
            ),
            key=_natural,
        )
        if not values:
            raise _UnusableError(f"each of its classes may describe fewer than {MIN_PEOPLE} people")
        if count == 2:  # Sensitivity is of the second.
            values.sort(key=lambda value: not _NEGATIVE.fullmatch(value))
        self.class_counts = [len(groups[value]) for value in values]
        if rare := len(self._sheet.lines) - sum(self.class_counts):
            self.withheld[name] = rare
            self.class_counts.append(rare)
        return Category(name=name, values=values + [OTHER] * (rare > 0))


def _labelled(sheet: Sheet, key: str) -> NDArray[np.bool_]:
    cells = sheet.columns[key]
    missing = _missing_spellings(sheet, key) | ({"none"} if is_numeric(cells) else set())
    short = cells.filter(cells.str.len_chars() <= 5).unique()
    return (~cells.is_in([cell for cell in short if category(cell) in missing])).to_numpy()


def _groups(sheet: Sheet, key: str) -> dict[str, NDArray[np.intp]]:
    """The rows of each of the commonest values, the largest group first."""
    cells, missing = sheet.columns[key], _missing_spellings(sheet, key)
    counts = cells.rename("cell").to_frame().lazy().group_by("cell").len()
    frequent = counts.top_k(10 * MAX_CATEGORIES, by=["len", "cell"]).collect(engine="streaming")
    spellings = {cell: category(cell) for cell in frequent["cell"]}
    values = {value: n for n, value in enumerate(sorted({*spellings.values()} - missing))}
    numbering = {cell: values.get(value, -1) for cell, value in spellings.items()}
    numbers = cells.replace_strict(numbering, default=-1, return_dtype=pl.Int16).to_numpy()
    groups = {value: np.flatnonzero(numbers == number) for value, number in values.items()}
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def _missing_spellings(sheet: Sheet, key: str) -> frozenset[str]:
    """A dash beside plus signs is a result, and NA beside regions or country codes a place."""
    present = {*map(category, sampled(sheet.columns[key].unique()))}
    others, meant = present - MISSING, set[str]()
    if any(re.fullmatch(r"\d?\++|\+/?-|±", value) for value in others):
        meant.add("-")
    are_codes = len(others) > 2 and all(re.fullmatch("[a-z]{2}", value) for value in others)
    if others & _REGIONS or (are_codes and not _numbers_lack_as_na(sheet)):
        meant.add("na")
    return MISSING - meant


def _numbers_lack_as_na(sheet: Sheet) -> bool:
    return any((cells == "NA").any() and is_numeric(cells) for cells in sheet.columns.values())


def _rounded(scale: Scale) -> Scale:
    deviation = scale.deviation or abs(scale.mean) or 1.0
    digits = 1 - math.floor(math.log10(deviation))
    return Scale(round(scale.mean, digits), round(deviation, digits))


def _natural(value: str) -> tuple[int, str]:
    return len(value) if value.isdecimal() else 0, value
