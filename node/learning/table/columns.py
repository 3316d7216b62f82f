"""The two kinds of column in a table task, and how a site's cells become numbers under each."""

import logging
from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
import polars as pl
from pydantic import BaseModel, Field, PositiveFloat

from node.errors import DataError
from node.learning.table.cells import MISSING, category
from node.learning.table.numbers import Numbers, Values
from node.learning.table.scales import Scale
from node.learning.table.sheet import Sheet, heading_key

log = logging.getLogger(__name__)

MAX_DEVIATIONS = 10.0
OTHER = "(other)"
_SYNONYMS = (
    ("yes", "y", "true", "1"),
    ("no", "n", "false", "0"),
    ("female", "f"),
    ("male", "m"),
    ("positive", "pos"),
    ("negative", "neg"),
)


class Number(BaseModel):
    kind: Literal["number"] = "number"
    name: str
    mean: float
    deviation: PositiveFloat
    positive: bool = False
    """A cell of 0 or less then stands for "not measured"."""

    @property
    def width(self) -> int:
        return 2

    @property
    def scale(self) -> Scale:
        return Scale(self.mean, self.deviation)

    def read(self, sheet: Sheet, numbers: Numbers, with_codes: bool) -> Values:
        """In the file's unit, with NaN where missing or, `with_codes`, coded as not measured."""
        values = numbers.read(key := heading_key(self.name))
        codes = with_codes & (self.scale.are_codes(values) | (self.positive & (values <= 0)))
        _report(sheet, key, codes, "are codes such as 0 or 999, and count as not measured")
        return np.where(codes, np.nan, values)

    def encode(self, values: Values, compressed: bool) -> Iterator[np.ndarray]:
        """`compressed` keeps the order of values far from the mean, as other sites' may be."""
        standard = np.nan_to_num((values - self.mean) / self.deviation)
        standard = 2 * np.arcsinh(standard / 2) if compressed else standard
        yield standard.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)
        yield np.isnan(values)


class Category(BaseModel):
    kind: Literal["category"] = "category"
    name: str
    values: list[str]
    """If `OTHER` is among them, it stands for every value that is not."""

    @property
    def width(self) -> int:
        return len(self.values)

    def read(self, sheet: Sheet) -> Values:
        """Each value's position, with NaN where missing."""
        cells = sheet.columns[key := heading_key(self.name)]
        listed = {category(value): float(n) for n, value in enumerate(self.values)}
        known = dict.fromkeys(MISSING, np.nan)
        for words in _SYNONYMS:
            known |= {word: listed[own] for own in words if own in listed for word in words}
        known |= listed
        distinct = cells.unique()
        positions = [known.get(category(cell), -1.0) for cell in distinct]
        codes = cells.replace_strict(distinct, positions, return_dtype=pl.Float64).to_numpy()
        if not (unknown := codes < 0).any():
            return codes
        if OTHER not in listed:
            row = int(unknown.argmax())
            raise DataError(
                f"{sheet.place(key, row)}: {cells[row][:40]!r} is not among the task's categories "
                f"({', '.join(self.values)}); use one of them or an empty cell, or have the owner "
                "add it to assets/table.json before `create`"
            )
        _report(sheet, key, unknown, f"are not among the task's categories, and count as {OTHER}")
        return np.where(unknown, listed[OTHER], codes)

    def encode(self, codes: Values, compressed: bool) -> Iterator[np.ndarray]:
        return (codes == position for position in range(self.width))


type Column = Annotated[Number | Category, Field(discriminator="kind")]


def _report(sheet: Sheet, key: str, rows: np.ndarray, what: str) -> None:
    """To this site's own log, and nowhere else."""
    if count := int(rows.sum()):
        log.warning(
            "%s and %d more cells %s", sheet.place(key, int(rows.argmax())), count - 1, what
        )
