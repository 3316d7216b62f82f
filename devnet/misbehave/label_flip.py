"""Trains on data whose class c is labelled K − 1 − c."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from node.errors import ConfigError
from node.learning.data import Rows, Samples, target_of
from node.learning.learner import Learner
from node.learning.schema import Tensors


@dataclass(frozen=True)
class _Flipped(Samples):
    last_class: int = 0

    def batch(self, rows: Rows) -> Any:
        batch = super().batch(rows)
        target_of(batch).neg_().add_(self.last_class)
        return batch


class LabelFlip(Learner):
    def train(self, start: Tensors, seed: int) -> Tensors:
        return self._poisoner.train(start, seed)

    @cached_property
    def _poisoner(self) -> Learner:
        own = self.holdings.train
        if own.classes is None:
            raise ConfigError("--misbehave label-flip needs a task with one class a sample")
        last = max(len(self.settings.class_shares) - 1, int(own.classes.max()), 1)
        flipped = self.holdings._replace(train=_Flipped(own.dataset, own.rows, own.collate, last))
        return Learner(self.network, self.settings, flipped)
