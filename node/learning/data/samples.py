"""Slices of a task's dataset, and their batches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import TensorDataset, default_collate

from node.config.settings import Settings, shares_of
from node.errors import DataError, TaskError
from node.learning.tasks.loader import Task

Rows = NDArray[np.int64]
MAX_CLASSES = 100_000
"""Larger whole-number targets are counts or codes."""
LABEL_KEYS = ("labels", "label")


@dataclass(frozen=True)
class Samples:
    dataset: Any
    rows: Rows
    collate: Callable[[list[Any]], Any] | None = None

    @classmethod
    def load(cls, task: Task, hook: str, path: Path | None) -> Self:
        dataset = task.dataset(hook, path)
        return cls(dataset, np.arange(len(dataset)), task.hook("collate"))

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: Rows) -> Self:
        return replace(self, rows=self.rows[positions])

    def split(self, count: int, seed: int) -> tuple[Self, Self]:
        """`count` samples drawn at random, and the rest."""
        order = np.random.default_rng(seed).permutation(len(self))
        return self.take(order[:count]), self.take(order[count:])

    @property
    def are_tensors(self) -> bool:
        return type(self.dataset) is TensorDataset and self.collate is None

    def batch(self, rows: Rows) -> Any:
        if self.are_tensors:
            index = torch.from_numpy(rows)
            return [tensor.index_select(0, index) for tensor in self.dataset.tensors]
        return (self.collate or default_collate)([self.dataset[row] for row in rows.tolist()])

    def chunks(self, size: int) -> Iterator[tuple[Any, int]]:
        """Batches in order, each with its length."""
        for rows in np.split(self.rows, size * np.arange(1, batch_count(len(self), size))):
            yield self.batch(rows), len(rows)

    @cached_property
    def classes(self) -> Rows | None:
        """Each sample's class, or None where a target is not one whole number."""
        source = self
        if self.are_tensors:
            source = replace(self, dataset=TensorDataset(self.dataset.tensors[-1]))
        found = []
        for batch, size in source.chunks(1024):
            target = target_of(batch)
            if not is_class(target) or target.shape != (size,):
                return None
            found.append(target.long().numpy())
        classes = np.concatenate(found)
        return classes if 0 <= classes.max() < MAX_CLASSES else None

    @cached_property
    def has_binary_floats(self) -> bool:
        """Whether the whole dataset's targets are floats of 0 and 1, going by a thousand."""
        rows = np.unique(np.linspace(0, len(self.dataset) - 1, 1000, dtype=np.int64))
        batches = Samples(self.dataset, rows, self.collate).chunks(32)
        return all(
            isinstance(target, torch.Tensor)
            and not is_class(target)
            and ((target == 0) | (target == 1)).all()
            for target in (target_of(batch) for batch, _ in batches)
        )


class LocalData(NamedTuple):
    """What one member learns from, and what it judges updates on."""

    train: Samples
    holdout: Samples
    shared: Samples | None

    @classmethod
    def of(cls, samples: Samples, shared: Samples | None, settings: Settings) -> Self:
        if len(samples) < 4:
            raise DataError(f"a member needs at least 4 samples, not {len(samples)}")
        count = min(max(round(len(samples) * settings.holdout_share), 1), settings.holdout_limit)
        holdout, train = samples.split(count, seed=0)
        return cls(train, holdout, shared)


def batch_count(samples: int, size: int) -> int:
    """BatchNorm cannot take one sample, so a last batch of one joins its neighbour."""
    whole, rest = divmod(samples, size)
    return max(whole + (rest > 1), 1)


def with_class_shares(settings: Settings, known: Sequence[Samples]) -> Settings:
    """Fill in `class_shares`, unless given, from samples that stand for the whole federation."""
    if settings.class_shares or not settings.label_prior:
        return settings
    found = [samples.classes for samples in known if samples.classes is not None]
    if not found:
        return settings
    classes = np.concatenate(found)
    shares = shares_of(np.bincount(classes[classes >= 0]).tolist())
    return settings.model_copy(update={"class_shares": shares})


def load_shared(task: Task, path: Path | None) -> Samples | None:
    return Samples.load(task, "load_shared", path) if task.hook("load_shared") else None


def target_of(batch: Any) -> Any:
    if isinstance(batch, Mapping):
        return next((batch[key] for key in LABEL_KEYS if key in batch), None)
    return batch[-1] if isinstance(batch, list | tuple) else None


def inputs_of(batch: Any) -> tuple[list[Any], dict[str, Any]]:
    if isinstance(batch, Mapping) and target_of(batch) is not None:
        return [], {key: value for key, value in batch.items() if key not in LABEL_KEYS}
    if isinstance(batch, list | tuple) and len(batch) > 1:
        return list(batch[:-1]), {}
    raise TaskError(
        "a sample must be (input, target) or a dict with 'labels'; "
        "for anything else define forward(model, batch) in task.py"
    )


def is_class(target: Any) -> bool:
    return isinstance(target, torch.Tensor) and not target.is_floating_point()


def to_device(batch: Any, device: torch.device) -> Any:
    if device.type == "cpu":
        return batch
    if isinstance(batch, Mapping):
        return {key: to_device(value, device) for key, value in batch.items()}
    if isinstance(batch, list | tuple):
        return [to_device(value, device) for value in batch]
    return batch.to(device) if hasattr(batch, "to") else batch
