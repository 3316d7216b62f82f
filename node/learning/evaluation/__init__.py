"""How good a model is on some samples: its mean loss, and metrics under their own names."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from node.learning.data.batches import map_batches
from node.learning.data.samples import Samples
from node.learning.evaluation.metrics import Metrics, metrics_for
from node.learning.formulas import Family
from node.learning.model.schema import Array, Tensors
from node.learning.training.learner import Learner
from node.learning.training.objective import Objective


class Evaluation(NamedTuple):
    loss: float | None
    metrics: dict[str, float | None]
    """The task's main one comes first. Each is None where it is not defined or not finite."""

    @property
    def metric(self) -> str | None:
        return next(iter(self.metrics), None)

    @property
    def value(self) -> float | None:
        return next(iter(self.metrics.values()), None)


class Summary(NamedTuple):
    """A hold-out's evaluation, as numbers that can be added to other members'."""

    family: int
    samples: int
    loss: float
    """The sum."""
    figures: Array
    outputs: int
    """How many logits the model gives a sample, if that is all it gives."""


class _Pass:
    """One over the samples, which keeps what the metrics need."""

    def __init__(self, objective: Objective, with_metrics: bool) -> None:
        self._objective, self._with_metrics = objective, with_metrics
        self._own = objective.network.task.hook("metric", objective.round)
        self._kept: list[Sequence[torch.Tensor]] = []
        self.chosen: Metrics | None = None
        self.outputs = 0

    @torch.no_grad()
    def loss(self, sets: Sequence[Samples], batch_size: int) -> float:
        """The sum."""
        network = self._objective.network
        network.module.eval()
        return sum(sum(map_batches(self._add, network, one, batch_size)) for one in sets)

    @property
    def kept(self) -> list[torch.Tensor]:
        return [torch.cat(parts) for parts in zip(*self._kept, strict=True)]

    @torch.no_grad()
    def metrics(self) -> dict[str, float | None]:
        found: Mapping[str, Any] = {}
        if self.chosen:
            found = self.chosen.compute(*self.kept)
        elif self._own and self._kept:
            found = _named(self._own(*self.kept))
        return {str(name): _finite(float(value)) for name, value in found.items()}

    def _add(self, batch: Any, size: int) -> float:
        output, target = self._objective.predict(batch)
        logits = getattr(output, "logits", output)
        self.outputs = logits.shape[1] if getattr(logits, "ndim", 0) == 2 else 0
        if self._with_metrics and self._own is not None:
            self._kept.append([logits.cpu(), target.cpu()])
        elif self._with_metrics and (prediction := self._objective.interpret(output, target)):
            self.chosen = metrics_for(prediction)
            parts = self.chosen.keep(prediction.logits, prediction.target)
            self._kept.append([part.cpu() for part in parts])
        return float(self._objective.loss_of(output, target)) * size


def evaluate(
    objective: Objective, sets: Sequence[Samples], batch_size: int, with_metrics: bool = True
) -> Evaluation:
    one = _Pass(objective, with_metrics)
    with objective.network.task.running("evaluation"):
        return Evaluation(_finite(one.loss(sets, batch_size) / sum(map(len, sets))), one.metrics())


def summarise_holdout(learner: Learner, tensors: Tensors, round: int) -> Summary:
    """Of a task's own metrics, only the first is kept, to be averaged over the members."""
    learner.network.write(tensors)
    holdout, one = learner.local_data.holdout, _Pass(learner.plain_objective(round), True)
    family, figures = Family.LOSS_ONLY, np.zeros(1)
    with learner.task.running("evaluation"):
        loss = one.loss([holdout], learner.settings.eval_batch_size)
        if one.chosen:
            family, figures = one.chosen.family, np.concatenate(one.chosen.rows(one.kept, False))
        elif own := one.metrics():
            value = next(iter(own.values()))
            family, figures = Family.OWN, np.array([value or 0, value is not None]) * len(holdout)
    return Summary(family, len(holdout), loss, figures, one.outputs)


def evaluate_holdout(
    learner: Learner, tensors: Tensors, round: int, with_metrics: bool = True
) -> Evaluation:
    learner.network.write(tensors)
    sets, size = [learner.local_data.holdout], learner.settings.eval_batch_size
    return evaluate(learner.plain_objective(round), sets, size, with_metrics)


def _named(result: Any) -> Mapping[str, Any]:
    return result if isinstance(result, Mapping) else {"metric": result}


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
