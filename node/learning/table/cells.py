"""Numbers and categories in the spellings that spreadsheets give them."""

import math
import re
import unicodedata

import polars as pl

MISSING = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "\\n", "?", "-", "–", "—", "."))
DECIMAL_MARKS = ".,"
SAMPLE_CELLS = 2000
_NOISE = {"−": "-", "’": "'", "$": "", "€": "", "£": "", "¥": ""}
_BOUND = r"^(?:[<>]=?|[≤≥])\s*"


def fold(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def category(cell: str) -> str:
    """The form in which categories are compared: " Yes." is "yes", and "1.0" is "1"."""
    return re.sub(r"^(-?\d+)[.,]0{1,2}$|^(.+)\.$", r"\1\2", fold(cell))


def parse_numbers(cells: pl.Series, mark: str) -> pl.Series:
    """NaN for a missing value, and null for what is no number with that decimal mark."""
    pointed = cells if mark == "." else cells.str.replace_many({",": ".", ".": "?"})
    values = pointed.cast(pl.Float64, strict=False)
    if not values.has_nulls():
        return values
    rest = values.is_null().arg_true()
    spelled = cells.gather(rest)
    distinct = spelled.unique()
    parsed = distinct.to_frame("cell").select(_spelled_number(pl.col("cell"), mark)).to_series()
    return values.scatter(rest, spelled.replace_strict(distinct, parsed, return_dtype=pl.Float64))


def is_number(cells: pl.Series) -> pl.Series:
    point, comma = (parse_numbers(cells, mark).fill_nan(None) for mark in DECIMAL_MARKS)
    return point.is_not_null() | comma.is_not_null()


def is_numeric(cells: pl.Series) -> bool:
    """Whether a column is meant to be: a few cells of text are then errors, not categories."""
    sample = sampled(cells.filter(~cells.is_in([*MISSING, "NA", "N/A"])))
    filled = sample.filter(parse_numbers(sample, ".").is_not_nan().fill_null(True))
    numbers = filled.filter(is_number(filled))
    return len(numbers) > 0.8 * len(filled) and not numbers.str.contains(_BOUND).all()


def sampled(cells: pl.Series) -> pl.Series:
    return cells.sample(SAMPLE_CELLS, seed=0) if len(cells) > SAMPLE_CELLS else cells


def _spelled_number(cell: pl.Expr, mark: str) -> pl.Expr:
    """A result below a laboratory's limit counts as half of it, and one above as the limit."""
    text = cell.str.normalize("NFKC").str.to_lowercase().str.replace_many(_NOISE).str.strip_chars()
    digits = (
        text.str.replace(_BOUND, "").str.replace(r"^\((.*)\)$", "-$1").str.replace(r"\s*%$", "")
    )
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}([{DECIMAL_MARKS.replace(mark, '')} '][0-9]{{3}})+"
    is_valid = digits.str.contains(
        rf"^[+-]?(({whole})([{mark}][0-9]*)?|[{mark}][0-9]+)(e[+-]?[0-9]+)?$"
    )
    value = digits.str.replace_all(rf"[^0-9e+\-{mark}]", "").str.replace(",", ".", literal=True)
    number = value.cast(pl.Float64, strict=False)
    number /= pl.when(text.str.ends_with("%")).then(100).otherwise(1)
    number /= pl.when(text.str.contains("^[<≤]") & (number > 0)).then(2).otherwise(1)
    return pl.when(text.is_in([*MISSING, "none"])).then(math.nan).when(is_valid).then(number)
