"""The columns of a table task, and the tensors that a site's file becomes under them."""

import difflib
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, PositiveFloat, ValidationError

from node.errors import DataError, TaskError
from node.learning.table.cells import Numbers, category
from node.learning.table.sheet import Sheet, heading_key, read_sheet

if TYPE_CHECKING:
    import torch
    from torch.utils.data import TensorDataset

log = logging.getLogger(__name__)

MAX_DEVIATIONS = 10.0
"""Inputs are clipped here, and a column whose median lies further out is in other units."""


class Number(BaseModel):
    kind: Literal["number"] = "number"
    name: str
    mean: float
    deviation: PositiveFloat

    def read(self, sheet: Sheet, numbers: Numbers) -> NDArray[np.float64]:
        """Standardised, with NaN where missing."""
        values = numbers.read(heading_key(self.name))
        known = values[~np.isnan(values)]
        if len(known) >= 10 and abs(np.median(known) - self.mean) > MAX_DEVIATIONS * self.deviation:
            raise DataError(
                f"{sheet.path}, column {self.name!r}: values are around {np.median(known):g}, but "
                f"the task expects {self.mean:g} ± {self.deviation:g}; convert them to its unit"
            )
        return (values - self.mean) / self.deviation


class Category(BaseModel):
    kind: Literal["category"] = "category"
    name: str
    values: list[str]

    def read(self, sheet: Sheet, numbers: Numbers) -> NDArray[np.float64]:
        """Each value's position, with NaN where missing."""
        key = heading_key(self.name)
        cells = sheet.columns[key]
        known = {category(value): float(n) for n, value in enumerate(self.values)} | {None: np.nan}
        codes = {cell: known.get(category(cell)) for cell in dict.fromkeys(cells)}
        for cell, code in codes.items():
            if code is None:
                raise DataError(
                    f"{sheet.place(key, cells.index(cell))}: {cell[:40]!r} is not among the "
                    f"task's categories ({', '.join(self.values)}); use one of them or an empty "
                    "cell, or have the owner add it to assets/table.json before `create`"
                )
        return np.array([codes[cell] for cell in cells], np.float64)


Column = Annotated[Number | Category, Field(discriminator="kind")]


class Table(BaseModel):
    """A number becomes its standardised value and a flag for missing; a category, a one-hot."""

    version: Literal[1] = 1
    label: Column
    columns: list[Column]

    @classmethod
    def load(cls, path: str | Path) -> Self:
        try:
            return cls.model_validate_json(Path(path).read_text("utf-8-sig"))
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"]))
            raise TaskError(f"{path}: {place}: {problem['msg']}") from None

    @property
    def inputs(self) -> int:
        return sum(map(_width, self.columns))

    @property
    def outputs(self) -> int:
        return 1 if isinstance(self.label, Number) else len(self.label.values)

    def dataset(self, path: str | Path) -> TensorDataset:
        """The file's labelled rows."""
        import torch
        from torch.utils.data import TensorDataset

        sheet = self._open(path, [self.label, *self.columns])
        numbers = Numbers(sheet)
        inputs, labels = self._encode(sheet, numbers), self.label.read(sheet, numbers)
        labelled = ~np.isnan(labels)
        if skipped := int((~labelled).sum()):
            log.warning("%s: leaving out %d rows with no %r", path, skipped, self.label.name)
        kind = torch.float32 if isinstance(self.label, Number) else torch.int64
        return TensorDataset(
            torch.from_numpy(inputs[labelled]), torch.from_numpy(labels[labelled]).to(kind)
        )

    def group_place(self, name: str) -> slice:
        """Of a category's one-hot among the inputs."""
        start = 0
        for column in self.columns:
            if heading_key(column.name) == heading_key(name) and isinstance(column, Category):
                return slice(start, start + len(column.values))
            start += _width(column)
        found = ", ".join(c.name for c in self.columns if isinstance(c, Category)) or "none"
        raise DataError(f"{name!r} is not among the task's category columns ({found})")

    def groups(self, inputs: torch.Tensor, name: str) -> torch.Tensor:
        """Each row's position among that column's categories, or −1 where its cell was empty."""
        hot = inputs[:, self.group_place(name)]
        return hot.argmax(1).where(hot.any(1), -1)

    def predict(self, model: torch.nn.Module, path: str | Path) -> list[str] | list[float]:
        """A class, or a number in the label's own unit, for each row. The label may be absent."""
        import torch

        sheet = self._open(path, self.columns)
        with torch.no_grad():
            outputs = model.eval()(torch.from_numpy(self._encode(sheet, Numbers(sheet))))
        if isinstance(self.label, Number):
            return [float(x) * self.label.deviation + self.label.mean for x in outputs.flatten()]
        return [self.label.values[index] for index in outputs.argmax(1).tolist()]

    def _open(self, path: str | Path, needed: list[Number | Category]) -> Sheet:
        sheet = read_sheet(Path(path), [column.name for column in needed])
        for column in needed:
            require_column(sheet, column.name)
        return sheet

    def _encode(self, sheet: Sheet, numbers: Numbers) -> NDArray[np.float32]:
        parts = []
        for column in self.columns:
            values = column.read(sheet, numbers)[:, None]
            if isinstance(column, Number):
                parts += [
                    np.nan_to_num(values).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS),
                    np.isnan(values),
                ]
            else:
                parts.append(values == np.arange(len(column.values)))
        return np.hstack(parts, dtype=np.float32)


def _width(column: Number | Category) -> int:
    return 2 if isinstance(column, Number) else len(column.values)


def require_column(sheet: Sheet, name: str) -> str:
    key = heading_key(name)
    if key not in sheet.columns:
        close = difflib.get_close_matches(key, sheet.columns, 1)
        hint = f"is it {sheet.names[close[0]]!r}? " if close else ""
        found = ", ".join(list(sheet.names.values())[:30])[:600]
        raise DataError(f"{sheet.path} has no column {name!r}; {hint}Its headings are: {found}")
    return key
