"""CSV files in which text stays text when a spreadsheet opens them."""

import csv
import io
import re
from collections.abc import Iterator

_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
READ_AS_VALUE = rf"(?i)^([\W\d_]|(true|false|({_MONTH})[a-z]*\W*\d[\W\d]*)\s*$)"


def as_csv(rows: Iterator[tuple[object, ...]]) -> bytes:
    """Names come first and quoted, so that they stay whole where the separator is a semicolon.
    The byte-order mark tells Excel that this is UTF-8."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return text.getvalue().encode("utf-8-sig")


def as_text(name: str) -> str:
    """An apostrophe keeps a spreadsheet from seeing a formula, a number or a date."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return "'" + name if re.match(READ_AS_VALUE, name) else name
