"""Recognises columns that name a row or a person, by their heading or by their cells."""

import re

import polars as pl

from node.learning.table.cells import MISSING, fold, sampled

_ALWAYS = re.compile(
    r"\b(u?u?id|ids|mrn|ssn|identifi(er|ant|cador)|unnamed|e ?mail|(tele)?phone)\b"
    r"|^(row ?names|p?id ?(num|no|nr)?)$"
    r"|^(row )?index$|^#$"
    r"|^(pat|patient|subj|subject|participant|person|record|row|case) ?(id|no|nr|num|number)\b"
)
_NUMBERED = re.compile(r"(\b(no|nr|num)|number|nummer|n[uú]m[eé]ro|#)\W*$")
_NAMED = re.compile(
    r"^((first|last|given|family|full|patient|vor|nach|sur) ?)?(name|nom|nombre|nome|naam)$"
)
_CONTACT = r"^[^@\s]+@[^@\s]+\.\w+$|^\+?(\(?[0-9]{2,}\)?[ /-]){2,}[0-9]{3,}$"


def is_identifier(heading: str, cells: pl.Series) -> bool:
    words = fold(re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[_.-]", " ", heading))
    sample = sampled(cells)
    sample = sample.filter(~sample.str.to_lowercase().is_in(MISSING))
    if _ALWAYS.search(words) or _NAMED.search(words) or _mostly(sample.str.contains(_CONTACT)):
        return True
    distinct = sample.unique().str.replace(r"\.0$", "")
    if len(distinct) < 10 or not distinct.str.contains(r"^[0-9]{1,30}$").all():
        return False
    lengths = distinct.str.len_bytes()
    width = lengths[0] if lengths.n_unique() == 1 else 0
    # Amounts have all lengths, or are rounded.
    is_code = width >= 8 and not _mostly(distinct.str.ends_with("0"))
    is_padded = width >= 4 and _mostly(distinct.str.starts_with("0"))
    is_serial = bool(_NUMBERED.search(words)) and (width >= 5 or len(distinct) == len(sample))
    return is_code or is_padded or is_serial or (len(distinct) == len(sample) and _counts_up(cells))


def _mostly(flags: pl.Series) -> bool:
    return flags.sum() > len(flags) / 2


def _counts_up(cells: pl.Series) -> bool:
    numbers = cells.cast(pl.Float64, strict=False)
    return not numbers.has_nulls() and bool((numbers.sort().diff() == 1).all())
