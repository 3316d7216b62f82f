"""Samples with other labels, or with a trigger stamped on them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from node.config.settings import Settings
from node.errors import ConfigError
from node.learning.data.samples import Rows, Samples, target_of

TRIGGER_SIDE = 4


@dataclass(frozen=True, kw_only=True)
class Tampered(Samples):
    labels: Rows
    stamped: Rows
    """Both by the dataset's rows."""

    @classmethod
    def of(cls, samples: Samples, labels: Rows, stamped: Any = False) -> Self:
        table = np.zeros((2, len(samples.dataset)), np.int64)
        table[0, samples.rows], table[1, samples.rows] = labels, stamped
        return cls(
            samples.dataset, samples.rows, samples.collate, labels=table[0], stamped=table[1]
        )

    def batch(self, rows: Rows) -> Any:
        batch = super().batch(rows)
        target_of(batch).copy_(torch.from_numpy(self.labels[rows]))
        if (chosen := torch.from_numpy(self.stamped[rows] > 0)).any() and len(batch) > 1:
            if not isinstance(batch, list | tuple):
                raise ConfigError("--misbehave backdoor needs samples of the form (input, class)")
            inputs = batch[0]
            corner = (slice(-TRIGGER_SIDE, None),) * min(inputs.ndim - 1, 2)
            inputs[(chosen, ..., *corner)] = inputs.max()
        return batch


def classes_of(samples: Samples, settings: Settings) -> tuple[Rows, int]:
    """Each sample's class, and how many classes there are."""
    if samples.classes is None:
        raise ConfigError("this --misbehave changes labels, so it needs one class a sample")
    return samples.classes, max(len(settings.class_shares), int(samples.classes.max()) + 1, 2)
