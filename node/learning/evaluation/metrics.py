"""For each kind of target, the counts and sums from which its default metrics follow."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from node.learning.formulas import BINS, Family
from node.learning.model.schema import Array
from node.learning.training.predictions import IGNORED, Kind, Prediction

_EDGES = np.sinh(np.linspace(-3, 3, BINS - 1))
"""Logits up to ±10, in steps of 0.1 near 0."""


class Metrics(NamedTuple):
    family: Family
    keep: Callable[[Tensor, Tensor], Sequence[Tensor]]
    """What is needed of a batch's logits and targets: not a language model's whole output."""

    def rows(self, kept: Sequence[Tensor], exact: bool) -> list[Array]:
        """From those tensors, each joined over all batches. Only rows that are not `exact` can
        be added to another member's."""
        if self.family in (Family.TWO_CLASSES, Family.LABELS):
            scores, targets = (np.atleast_2d(one.double().numpy().T) for one in kept)
            return [*_histograms(scores, targets, exact)]
        return [one.double().sum(0).reshape(-1).numpy() for one in kept]

    def compute(self, *kept: Tensor) -> dict[str, float]:
        return dict(zip(self.family.names, self.family.compute(self.rows(kept, True)), strict=True))


def metrics_for(prediction: Prediction) -> Metrics:
    logits, kind = prediction.logits, prediction.kind
    if kind is Kind.CLASSES and logits.shape[1] == 2:
        return Metrics(Family.TWO_CLASSES, lambda z, y: ((z[:, 1] - z[:, 0])[y >= 0], y[y >= 0]))
    if kind is Kind.LABELS and logits.ndim > 2:
        return Metrics(Family.MASK, lambda z, y: _overlaps((z > 0).long(), y.long(), 2))
    if kind is Kind.LABELS and logits.numel() == len(logits):
        return Metrics(Family.TWO_CLASSES, lambda z, y: (z.flatten(), y.flatten()))
    return {
        Kind.NUMBERS: Metrics(Family.NUMBERS, _number_sums),
        Kind.LABELS: Metrics(Family.LABELS, lambda z, y: (z, y)),
        Kind.CLASSES: Metrics(Family.CLASSES, lambda z, y: _overlaps(z.argmax(1), y, z.shape[1])),
        Kind.PIXELS: Metrics(Family.PIXELS, lambda z, y: _overlaps(z.argmax(1), y, z.shape[1])),
        Kind.TOKENS: Metrics(Family.TOKENS, _token_sums),
    }[kind]


def _histograms(scores: Array, targets: Array, exact: bool) -> Iterator[Array]:
    for own, true in zip(np.nan_to_num(scores), targets, strict=True):
        edges = np.unique([0.0, *own, *-own]) if exact else _EDGES
        places = np.searchsorted(edges, own) + (len(edges) + 1) * (true == 1)
        yield np.bincount(places, minlength=2 * len(edges) + 2).astype(np.float64)


def _number_sums(guesses: Tensor, targets: Tensor) -> list[Tensor]:
    guesses, targets = guesses.flatten().double(), targets.flatten().double()
    parts = (torch.ones_like(targets), targets, targets.square(), (guesses - targets).square())
    return [part.sum()[None] for part in parts]


def _overlaps(guesses: Tensor, targets: Tensor, classes: int) -> list[Tensor]:
    """By class: how many were guessed rightly, how many were guessed, and how many there are."""
    guesses, targets = guesses[targets >= 0], targets[targets >= 0]
    guesses, targets = guesses[targets < classes], targets[targets < classes]
    parts = (guesses[guesses == targets], guesses, targets)
    return [part.bincount(minlength=classes)[None].double() for part in parts]


def _token_sums(logits: Tensor, targets: Tensor) -> list[Tensor]:
    counted = targets != IGNORED
    surprise = functional.cross_entropy(logits.float(), targets, reduction="sum")
    sums = ((logits.argmax(1) == targets)[counted].sum(), surprise, counted.sum())
    return [one[None].double() for one in sums]
