"""What a model's output and its target mean, as far as their types and shapes say."""

from enum import Enum, auto
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from node.learning.data.samples import is_class

IGNORED = -100
"""The target that torch's cross-entropy leaves out."""


class Kind(Enum):
    NUMBERS = auto()
    LABELS = auto()
    """Each output is a yes or a no: one for two classes, several for findings, or a mask."""
    CLASSES = auto()
    TOKENS = auto()
    PIXELS = auto()


class Prediction(NamedTuple):
    kind: Kind
    logits: Tensor
    """In the target's shape, or with the classes as a further, second dimension."""
    target: Tensor

    @property
    def guesses(self) -> Tensor:
        return self.logits > 0 if self.kind is Kind.LABELS else self.logits.argmax(1)


def interpret(output: Any, target: Any, binary: bool) -> Prediction | None:
    """`binary` says that float targets are all 0 or 1. None if no default fits."""
    logits, own_loss = getattr(output, "logits", output), getattr(output, "loss", None)
    if not (isinstance(logits, Tensor) and isinstance(target, Tensor)):
        return None
    if logits.numel() == target.numel():
        kind = Kind.LABELS if binary or is_class(target) else Kind.NUMBERS
        return Prediction(kind, logits.reshape(target.shape), target)
    if not is_class(target):
        return None
    target = (target.squeeze(1) if target.ndim == logits.ndim > 1 else target).long()
    classes_second = logits.ndim > 1 and logits.shape[:1] + logits.shape[2:] == target.shape
    if (
        logits.ndim == 3
        and logits.shape[:2] == target.shape
        and (own_loss is not None or not classes_second)
    ):
        return _tokens(logits.transpose(1, 2), target, own_loss)
    if not classes_second:
        return None
    return Prediction(
        {2: Kind.CLASSES, 3: Kind.TOKENS}.get(logits.ndim, Kind.PIXELS), logits, target
    )


def _tokens(logits: Tensor, target: Tensor, own_loss: Tensor | None) -> Prediction:
    """A causal model shifts its labels itself, which only its own loss gives away."""
    aligned = Prediction(Kind.TOKENS, logits, target)
    if own_loss is None or target.shape[1] < 2:
        return aligned
    shifted = Prediction(Kind.TOKENS, logits[:, :, :-1], target[:, 1:])
    with torch.no_grad():
        return min(
            (aligned, shifted),
            key=lambda one: float((functional.cross_entropy(*one[1:]) - own_loss).abs()),
        )
