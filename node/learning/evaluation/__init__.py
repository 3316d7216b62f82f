"""How good a model is on some samples: its mean loss, and metrics under their own names."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from node.learning.data.batches import map_batches
from node.learning.data.samples import Samples
from node.learning.evaluation.metrics import Metrics, metrics_for
from node.learning.model.schema import Tensors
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


@torch.no_grad()
def evaluate(
    objective: Objective, sets: Sequence[Samples], batch_size: int, with_metrics: bool = True
) -> Evaluation:
    network, kept = objective.network, list[Sequence[torch.Tensor]]()
    own = network.task.hook("metric", objective.round)
    chosen: Metrics | None = None
    network.module.eval()

    def summed_loss(batch: Any, size: int) -> float:
        nonlocal chosen
        output, target = objective.predict(batch)
        if with_metrics and own is not None:
            chosen = Metrics(lambda *pair: pair, lambda *whole: _named(own(*whole)))
            kept.append([getattr(output, "logits", output).cpu(), target.cpu()])
        elif with_metrics and (prediction := objective.interpret(output, target)):
            chosen = metrics_for(prediction)
            kept.append([part.cpu() for part in chosen.keep(prediction.logits, prediction.target)])
        return float(objective.loss_of(output, target)) * size

    with network.task.running("evaluation"):
        total = sum(sum(map_batches(summed_loss, network, one, batch_size)) for one in sets)
        found = chosen.compute(*map(torch.cat, zip(*kept, strict=True))) if chosen else {}
        metrics = {str(name): _finite(float(value)) for name, value in found.items()}
    return Evaluation(_finite(total / sum(map(len, sets))), metrics)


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
