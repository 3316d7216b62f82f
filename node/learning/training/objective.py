"""From a batch to a loss, with the task's overrides applied."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
import torch
from torch.nn import functional

from node.config.settings import Settings
from node.errors import DataError, TaskError
from node.learning.data.samples import Rows, Samples, inputs_of, is_class, target_of
from node.learning.model.network import Network
from node.learning.training.predictions import Kind, Prediction, interpret

FEW_CLASSES, EVEN_RATIO, SMOOTHING = 3, 4, 0.03
SUMMED_LABELS = 16
"""Beyond this many, a full sum would make the shared layers' steps too long."""

LogitMaps = Sequence[Callable[[torch.Tensor], torch.Tensor]]


class Objective:
    """With `classes`, logits are shifted by the log of each one's frequency over its share in the
    whole federation. A member then does not teach the model its own skew (logit adjustment).

    That also silences the classes which it lacks, and among members of few classes each, most pairs
    would never be told apart. Such a member trains on smoothed labels instead.
    """

    def __init__(
        self,
        network: Network,
        classes: Rows | None = None,
        shares: Sequence[float] = (),
        training: bool = False,
        *,
        round: int = 1,
        binary: bool = False,
    ) -> None:
        """`binary` says that float targets are yes-or-no labels."""
        self.network, self.round, self._binary, self._shares = network, round, binary, shares
        self._forward, self._loss = (network.task.hook(name, round) for name in ("forward", "loss"))
        *_, last = network.module.modules()
        self._ends_in_sigmoid = isinstance(last, torch.nn.Sigmoid)
        self._takes_labels = "labels" in inspect.signature(network.module.forward).parameters
        self._counts = None if classes is None else np.bincount(classes[classes >= 0])
        self._shift: torch.Tensor | None = None
        self._smoothing = 0.0
        if training and self._counts is not None and is_narrow(self._counts, len(shares)):
            self._counts, self._smoothing = None, SMOOTHING

    def __call__(self, batch: Any, logit_maps: LogitMaps = ()) -> torch.Tensor:
        return self.loss_of(*self.predict(batch), logit_maps)

    def predict(self, batch: Any) -> tuple[Any, Any]:
        if self._forward is not None:
            output, target = self._forward(self.network.module, batch)
            return output, target
        (positional, named), target = inputs_of(batch), target_of(batch)
        if named and self._takes_labels:
            named["labels"] = target
        return self.network.module(*positional, **named), target

    def interpret(self, output: Any, target: Any) -> Prediction | None:
        found = interpret(output, target, self._binary)
        if found and found.kind is Kind.LABELS and self._binary and self._ends_in_sigmoid:
            return found._replace(logits=found.logits.logit(1e-6))
        return found

    def loss_of(self, output: Any, target: Any, logit_maps: LogitMaps = ()) -> torch.Tensor:
        logits, own = getattr(output, "logits", output), getattr(output, "loss", None)
        if self._loss is not None:
            return cast("torch.Tensor", self._loss(logits, target))
        if is_class(target) and target.ndim == 1 and logits.ndim == 2 and logits.shape[1] > 1:
            smoothing = 0.0 if logit_maps else self._smoothing  # They may rule classes out.
            for change in (self._adjusted, *logit_maps):
                logits = change(logits)
            return functional.cross_entropy(logits, target.long(), label_smoothing=smoothing)
        return _default_loss(self.interpret(output, target)) if own is None else own

    def _adjusted(self, logits: torch.Tensor) -> torch.Tensor:
        if self._counts is None:
            return logits
        if self._shift is None:
            outputs, classes = logits.shape[1], max(len(self._counts), len(self._shares))
            if classes > outputs:
                raise DataError(
                    f"the data or class_shares has class {classes - 1}, but the model's "
                    f"{outputs} outputs cover classes 0 to {outputs - 1}"
                )
            own = np.pad(self._counts, (0, outputs - len(self._counts))) + 1.0
            shares = np.pad(self._shares, (0, outputs - len(self._shares)), "minimum")
            prior = np.log(own / own.sum()) - np.log(shares / shares.sum())
            self._shift = torch.tensor(prior, dtype=torch.float32, device=logits.device)
        return logits + self._shift


def is_narrow(counts: Rows, classes: int) -> bool:
    """Whether a member has few of the classes, and about as many samples of each."""
    held = counts[counts > 0]
    is_few = 0 < len(held) <= min(FEW_CLASSES, classes / 3)
    return is_few and bool(held.max() <= EVEN_RATIO * held.min())


def plain_objective(
    network: Network, settings: Settings, samples: Samples, round: int
) -> Objective:
    """With no adjustment for anyone's classes."""
    return Objective(
        network, round=round, binary=settings.binary_floats and samples.has_binary_floats
    )


def _default_loss(prediction: Prediction | None) -> torch.Tensor:
    if prediction is None:
        raise TaskError(
            "the model's output does not have the shape of its targets; "
            "correct it, or define loss(output, target) in task.py"
        )
    kind, logits, target = prediction
    if kind is Kind.NUMBERS:
        return functional.mse_loss(logits, target.to(logits.dtype))
    if kind is not Kind.LABELS:
        return functional.cross_entropy(logits, target)
    if is_class(target) and (target.min() < 0 or target.max() > 1):
        raise DataError(
            "the model has one output for each target, so whole-number targets must be 0 or 1; "
            "for regression give the targets as floats"
        )
    # A sample's labels add up, so that each is learnt as fast as it would be alone.
    labels = min(logits.shape[1], SUMMED_LABELS) if logits.ndim == 2 else 1
    return labels * functional.binary_cross_entropy_with_logits(logits, target.to(logits.dtype))
