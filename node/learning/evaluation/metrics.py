"""The default metrics for each kind of target. A share of nothing comes out as NaN."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from node.learning.training.predictions import IGNORED, Kind, Prediction


class Metrics(NamedTuple):
    keep: Callable[[Tensor, Tensor], Sequence[Tensor]]
    """What is needed of a batch's logits and targets: not a language model's whole output."""
    compute: Callable[..., Mapping[str, Any]]
    """From those tensors, each joined over all batches."""


def metrics_for(prediction: Prediction) -> Metrics:
    logits, kind = prediction.logits, prediction.kind
    if kind is Kind.CLASSES and logits.shape[1] == 2:
        return Metrics(lambda z, y: ((z[:, 1] - z[:, 0])[y >= 0], y[y >= 0]), _two_classes)
    if kind is Kind.LABELS and logits.ndim > 2:
        return Metrics(lambda z, y: _overlaps((z > 0).long(), y.long(), 2), _mask)
    if kind is Kind.LABELS and logits.numel() == len(logits):
        return Metrics(lambda z, y: (z.flatten(), y.flatten()), _two_classes)
    return {
        Kind.NUMBERS: Metrics(lambda z, y: (z.flatten().double(), y.flatten().double()), _numbers),
        Kind.LABELS: Metrics(lambda z, y: (z, y), _labels),
        Kind.CLASSES: Metrics(lambda z, y: _overlaps(z.argmax(1), y, z.shape[1]), _classes),
        Kind.PIXELS: Metrics(lambda z, y: _overlaps(z.argmax(1), y, z.shape[1]), _pixels),
        Kind.TOKENS: Metrics(_token_sums, _tokens),
    }[kind]


def auc(scores: Tensor, targets: Tensor) -> Tensor:
    """The chance that a positive sample scores above a negative one, with ties as a half."""
    positives, negatives = scores[targets == 1], scores[targets == 0].sort().values
    below = sum(torch.searchsorted(negatives, positives, side=side) for side in ("left", "right"))
    return torch.as_tensor(below).double().mean() / (2 * len(negatives))


def _two_classes(scores: Tensor, targets: Tensor) -> dict[str, Tensor]:
    right = ((scores > 0) == targets).double()
    return {
        "accuracy": right.mean(),
        "auc": auc(scores.float(), targets),
        "sensitivity": right[targets == 1].mean(),
        "specificity": right[targets == 0].mean(),
    }


def _labels(scores: Tensor, targets: Tensor) -> dict[str, Tensor]:
    found, real = scores > 0, targets == 1
    each = [auc(own.float(), true) for own, true in zip(scores.T, targets.T, strict=True)]
    return {
        "label_accuracy": (found == real).double().mean(),
        "macro_f1": (2 * (found & real).sum(0) / (found.sum(0) + real.sum(0))).nanmean(),
        "macro_auc": torch.stack(each).nanmean(),
    }


def _numbers(guesses: Tensor, targets: Tensor) -> dict[str, Tensor]:
    return {
        "r2": 1 - (guesses - targets).square().sum() / (targets - targets.mean()).square().sum()
    }


def _overlaps(guesses: Tensor, targets: Tensor, classes: int) -> list[Tensor]:
    """By class: how many were guessed rightly, how many were guessed, and how many there are."""
    guesses, targets = guesses[targets >= 0], targets[targets >= 0]
    guesses, targets = guesses[targets < classes], targets[targets < classes]
    parts = (guesses[guesses == targets], guesses, targets)
    return [part.bincount(minlength=classes)[None].double() for part in parts]


def _classes(*overlaps: Tensor) -> dict[str, Tensor]:
    right, _, real = (counts.sum(0) for counts in overlaps)
    return {"accuracy": right.sum() / real.sum(), "balanced_accuracy": (right / real).nanmean()}


def _pixels(*overlaps: Tensor) -> dict[str, Tensor]:
    right, guessed, real = (counts.sum(0) for counts in overlaps)
    return {
        "mean_iou": (right / (guessed + real - right)).nanmean(),
        "mean_dice": (2 * right / (guessed + real)).nanmean(),
        "pixel_accuracy": right.sum() / real.sum(),
    }


def _mask(*overlaps: Tensor) -> dict[str, Tensor]:
    """Of the foreground."""
    right, guessed, real = (counts.sum(0) for counts in overlaps)
    return {
        "iou": right[1] / (guessed[1] + real[1] - right[1]),
        "dice": 2 * right[1] / (guessed[1] + real[1]),
        "pixel_accuracy": right.sum() / real.sum(),
    }


def _token_sums(logits: Tensor, targets: Tensor) -> list[Tensor]:
    counted = targets != IGNORED
    surprise = functional.cross_entropy(logits.float(), targets, reduction="sum")
    sums = ((logits.argmax(1) == targets)[counted].sum(), surprise, counted.sum())
    return [one[None].double() for one in sums]


def _tokens(right: Tensor, surprise: Tensor, count: Tensor) -> dict[str, Tensor]:
    return {
        "token_accuracy": right.sum() / count.sum(),
        "perplexity": (surprise.sum() / count.sum()).exp(),
    }
