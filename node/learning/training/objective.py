"""From a batch to a loss and a metric, with the task's overrides applied."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from node.errors import DataError
from node.learning.data.batches import map_batches
from node.learning.data.samples import Rows, Samples, inputs_of, is_class, target_of
from node.learning.model.network import Network

FEW_CLASSES, EVEN_RATIO, SMOOTHING = 3, 4, 0.03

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
    ) -> None:
        self._shares = shares
        self._network = network
        self._forward, self._loss, self._metric = map(
            network.task.hook, ("forward", "loss", "metric")
        )
        self._takes_labels = "labels" in inspect.signature(network.module.forward).parameters
        self._counts = None if classes is None else np.bincount(classes[classes >= 0])
        self._shift: torch.Tensor | None = None
        self._smoothing = 0.0
        if training and self._counts is not None and is_narrow(self._counts, len(shares)):
            self._counts, self._smoothing = None, SMOOTHING

    def __call__(self, batch: Any, logit_maps: LogitMaps = ()) -> torch.Tensor:
        return self._loss_of(*self.predict(batch), logit_maps)

    @torch.no_grad()
    def evaluate(
        self, sets: Sequence[Samples], batch_size: int, with_metric: bool = True
    ) -> tuple[float | None, float | None]:
        """The mean loss, and the task's metric: by default accuracy, or R² for numbers.

        Either is None where it is not defined or not finite.
        """
        self._network.module.eval()
        outputs, targets = [], []

        def summed_loss(batch: Any, size: int) -> float:
            output, target = self.predict(batch)
            logits = getattr(output, "logits", output)
            if self._metric is not None:
                outputs.append(logits.cpu())
                targets.append(target.cpu())
            elif (guess := guess_of(logits, target)) is not None:
                outputs.append(guess.cpu().flatten())
                targets.append(target.cpu().flatten())
            return float(self._loss_of(output, target)) * size

        total = sum(sum(map_batches(summed_loss, self._network, one, batch_size)) for one in sets)
        loss, measure = total / sum(map(len, sets)), self._metric or _default_metric
        metric = (
            float(measure(torch.cat(outputs), torch.cat(targets)))
            if outputs and with_metric
            else math.nan
        )
        return (loss if math.isfinite(loss) else None), (metric if math.isfinite(metric) else None)

    def predict(self, batch: Any) -> tuple[Any, Any]:
        if self._forward is not None:
            output, target = self._forward(self._network.module, batch)
            return output, target
        (positional, named), target = inputs_of(batch), target_of(batch)
        if named and self._takes_labels:
            named["labels"] = target
        return self._network.module(*positional, **named), target

    def _loss_of(self, output: Any, target: Any, logit_maps: LogitMaps = ()) -> torch.Tensor:
        logits = getattr(output, "logits", output)
        loss: torch.Tensor
        if self._loss is not None:
            loss = self._loss(logits, target)
        elif is_class(target) and target.ndim == 1 and logits.ndim == 2 and logits.shape[1] > 1:
            smoothing = 0.0 if logit_maps else self._smoothing  # They may rule classes out.
            for change in (self._adjusted, *logit_maps):
                logits = change(logits)
            loss = functional.cross_entropy(logits, target.long(), label_smoothing=smoothing)
        elif getattr(output, "loss", None) is not None:
            loss = output.loss
        elif not is_class(target):
            loss = functional.mse_loss(logits.reshape(target.shape), target.to(logits.dtype))
        elif logits.numel() == target.numel():
            if target.min() < 0 or target.max() > 1:
                raise DataError(
                    "the model has one output, so whole-number targets must be 0 or 1; "
                    "for regression give the targets as floats"
                )
            loss = functional.binary_cross_entropy_with_logits(
                logits.reshape(target.shape), target.to(logits.dtype)
            )
        else:
            loss = functional.cross_entropy(logits, target.long().squeeze(1))
        return loss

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


def guess_of(logits: Any, target: Any) -> torch.Tensor | None:
    """A prediction for each target, where the output's shape says how to make one."""
    if not (isinstance(logits, torch.Tensor) and isinstance(target, torch.Tensor)):
        return None
    if logits.numel() == target.numel():
        return logits > 0 if is_class(target) else logits
    return logits.argmax(1) if is_class(target) and logits.ndim == 2 else None


def _default_metric(guesses: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    if is_class(targets):
        return (guesses == targets).double().mean()
    return 1 - (guesses - targets).square().sum() / (targets - targets.mean()).square().sum()
