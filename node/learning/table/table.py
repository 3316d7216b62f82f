"""The columns of a table task, and the tensors that a site's file becomes under them."""

import logging
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from node.errors import DataError, TaskError
from node.learning.table.columns import Category, Column, Number
from node.learning.table.numbers import Numbers, Values
from node.learning.table.scales import TRUST_VARIABLE, in_another_unit
from node.learning.table.sheet import Sheet, heading_key, read_sheet

if TYPE_CHECKING:
    import torch
    from torch.utils.data import TensorDataset

    from node.learning.table.standardiser import Standardiser

log = logging.getLogger(__name__)

PREDICTION_ROWS = 8192


class Table(BaseModel):
    """A number becomes its standardised value and a flag for missing; a category, a one-hot."""

    version: Literal[1, 2] = 1
    """Version 1 knew no codes for "not measured", and did not compress large values."""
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
        return sum(map(self._width, self.columns))

    @property
    def outputs(self) -> int:
        return 1 if isinstance(self.label, Number) else len(self.label.values)

    def dataset(self, path: str | Path) -> TensorDataset:
        """The file's labelled rows."""
        import torch
        from torch.utils.data import TensorDataset

        label = self.label
        sheet = self.open(path, labelled=True)
        labels = self._read(label, sheet, Numbers(sheet))
        if skipped := int((unlabelled := np.isnan(labels)).sum()):
            log.warning("%s: leaving out %d rows with no %r", path, skipped, label.name)
        labels = labels[~unlabelled]
        inputs = torch.from_numpy(self._encode(sheet.where(~unlabelled), labels))
        if isinstance(label, Category):
            return TensorDataset(inputs, torch.from_numpy(labels).long())
        return TensorDataset(
            inputs, torch.from_numpy((labels - label.mean) / label.deviation).float()
        )

    def standardiser(self) -> Standardiser:
        """A model's first layer, which learns the numbers' scales from all sites."""
        from node.learning.table.standardiser import Standardiser

        ends = accumulate(column.width for column in self.columns)
        pairs = zip(self.columns, ends, strict=True)
        return Standardiser([end - one.width for one, end in pairs if isinstance(one, Number)])

    def group_place(self, name: str) -> slice:
        """Of a category's one-hot among the inputs."""
        start = 0
        for column in self.columns:
            if heading_key(column.name) == heading_key(name) and isinstance(column, Category):
                return slice(start, start + column.width)
            start += self._width(column)
        found = ", ".join(c.name for c in self.columns if isinstance(c, Category)) or "none"
        raise DataError(f"{name!r} is not among the task's category columns ({found})")

    def groups(self, inputs: torch.Tensor, name: str) -> torch.Tensor:
        """Each row's position among that column's categories, or −1 where its cell was empty."""
        hot = inputs[:, self.group_place(name)] == 1
        return hot.int().argmax(1).where(hot.any(1), -1)

    def predict(self, model: torch.nn.Module, path: str | Path) -> list[str] | list[float]:
        """A class, or a number in the label's own unit, for each row. The label may be absent."""
        estimates = self.estimate(model, self.open(path))
        if isinstance(self.label, Number):
            return [float(number) for number in estimates[:, 0]]
        return [self.label.values[index] for index in estimates.argmax(1).tolist()]

    def estimate(self, model: torch.nn.Module, sheet: Sheet) -> Values:
        """For each row, the probability of each class, or one number in the label's unit."""
        import torch

        with torch.no_grad():
            batches = torch.from_numpy(self._encode(sheet)).split(PREDICTION_ROWS)
            outputs = torch.cat([model.eval()(batch) for batch in batches]).double()
        if isinstance(self.label, Number):
            outputs = outputs.reshape(-1, 1) * self.label.deviation + self.label.mean
        return (outputs if isinstance(self.label, Number) else outputs.softmax(1)).numpy()

    def open(self, path: str | Path, labelled: bool = False) -> Sheet:
        names = [column.name for column in [self.label] * labelled + self.columns]
        sheet = read_sheet(Path(path), names)
        for name in names:
            sheet.key_of(name)
        return sheet

    def _read(self, column: Number | Category, sheet: Sheet, numbers: Numbers) -> Values:
        if isinstance(column, Category):
            return column.read(sheet)
        return column.read(sheet, numbers, self.version > 1 and column is not self.label)

    def _encode(self, sheet: Sheet, labels: Values | None = None) -> NDArray[np.float32]:
        numbers = Numbers(sheet)
        read = [(column, self._read(column, sheet, numbers)) for column in self.columns]
        _check_units(sheet, read if labels is None else [*read, (self.label, labels)])
        inputs = np.empty((len(sheet.lines), self.inputs), np.float32)
        parts = (part for column, values in read for part in self._inputs_of(column, values))
        for index, part in enumerate(parts):
            inputs[:, index] = part
        return inputs

    def _width(self, column: Number | Category) -> int:
        return column.width

    def _inputs_of(self, column: Number | Category, values: Values) -> Iterable[np.ndarray]:
        return column.encode(values, self.version > 1)


def _check_units(sheet: Sheet, read: list[tuple[Number | Category, Values]]) -> None:
    scales = {column.name: column.scale for column, _ in read if isinstance(column, Number)}
    found = {column.name: values for column, values in read if column.name in scales}
    for name in in_another_unit(scales, found):
        raise DataError(
            f"{sheet.path}, column {name!r}: values are around {np.nanmedian(found[name]):g}, but "
            f"the task expects {scales[name].mean:g} ± {scales[name].deviation:g}; convert them to "
            f"its unit or, if they are in it, name the column in {TRUST_VARIABLE}"
        )
