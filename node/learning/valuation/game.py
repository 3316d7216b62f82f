"""What each update is worth on one validation set."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import torch

from incentives.shapley import Vector
from node.learning.aggregation.weighted_sum import WeightedSum, clip_factor, clip_radius
from node.learning.data.batches import map_batches
from node.learning.data.samples import Samples
from node.learning.model.codec import Model, Update
from node.learning.model.network import Network, to_torch
from node.learning.model.schema import Tensors, pieces
from node.learning.training.objective import Objective

ContributionMetric = Callable[["Game"], Vector]


class UpdatePath:
    """The straight path from the base model along the round's clipped, weighted updates."""

    def __init__(
        self,
        network: Network,
        base: Model,
        updates: Sequence[Update],
        weights: Sequence[int],
        reputations: Sequence[float] = (),
    ) -> None:
        self.network, self._base, self.updates = network, base, updates
        radius = clip_radius(updates, weights, base.ceiling)
        pairs = list(zip(updates, weights, strict=True))
        total = sum(weight for update, weight in pairs if update.norm) or 1
        self.shares = [weight / total for weight in weights]
        self.factors = [weight / total * clip_factor(u, radius) for u, weight in pairs]
        self.reputations = reputations or [0.5] * len(updates)

    def values(
        self, objective: Objective, samples: Samples, batch_size: int, metric: ContributionMetric
    ) -> tuple[Vector, float]:
        """Every update's worth, and the base model's loss."""
        with self.game(objective, samples, batch_size) as game:
            if not math.isfinite(game.start):
                return np.zeros(len(self.updates)), 0.0
            values = np.asarray(metric(game), np.float64).reshape(len(self.updates))
        return np.nan_to_num(values, posinf=0, neginf=0), game.start

    @contextmanager
    def game(self, objective: Objective, samples: Samples, batch_size: int) -> Iterator[Game]:
        self.network.write(self._base.tensors)
        with self.network.judging(batch_statistics=min(len(samples), batch_size) > 1):
            yield Game(self, objective, samples, batch_size)

    @cached_property
    def direction(self) -> Tensors:
        return self.direction_of(self.factors)

    def direction_of(self, factors: Sequence[float]) -> Tensors:
        direction = {}
        for spec in self.network.schema.parameters:
            direction[spec.name] = np.empty(spec.size, np.float32)
            for piece, mean in WeightedSum(self.updates, factors).of(spec):
                direction[spec.name][piece] = mean
        return direction

    @torch.no_grad()
    def move(self, direction: Tensors, t: float) -> None:
        for spec, own in zip(self.network.schema.parameters, self.network.parameters, strict=True):
            start, step = (
                to_torch(of[spec.name]).to(own) for of in (self._base.tensors, direction)
            )
            torch.add(start, step.reshape(spec.shape), alpha=t, out=own)

    def dots(self, vector: Tensors) -> Vector:
        """With each update as it was submitted."""
        dots = np.zeros(len(self.updates))
        for spec in self.network.schema.parameters:
            part = vector[spec.name].ravel()
            for index, update in enumerate(self.updates):
                levels = update.levels[spec.name].ravel()
                dot = sum(float(levels[p].astype(np.float32) @ part[p]) for p in pieces(spec.size))
                dots[index] += update.scales[spec.name] * dot
        return dots


class Game:
    """The game on one set of samples, as a contribution metric sees it. Players count from 0."""

    def __init__(self, path: UpdatePath, objective: Objective, samples: Samples, size: int) -> None:
        self._path, self._objective, self._samples, self._size = path, objective, samples, size
        self.players = len(path.updates)
        self.shares, self.reputations = np.array(path.shares), np.array(path.reputations)
        with torch.no_grad():
            self.start = self._loss()

    @cached_property
    def gain(self) -> float:
        """The worth of all players together."""
        return self._gain_along(self._path.direction)

    def worth(self, coalition: Collection[int]) -> float:
        """By how much these players' updates lower the loss."""
        factors = [own * (player in coalition) for player, own in enumerate(self._path.factors)]
        return self._gain_along(self._path.direction_of(factors))

    def slopes(self, ts: Vector, weights: Vector) -> Vector:
        return np.asarray(self._path.dots(self.gradient(ts, weights)) * self._path.factors)

    def gradient(self, ts: Vector, weights: Vector) -> Tensors:
        """The weighted sum of the loss's gradients at these points of the path."""
        path = self._path
        path.network.module.zero_grad()
        for t, weight in zip(ts.tolist(), weights.tolist(), strict=True):
            path.move(path.direction, t)
            self._loss(weight)
        return path.network.gradient()

    def base_gradient(self) -> Tensors:
        """Before the model has been moved."""
        self._path.network.module.zero_grad()
        self._loss()
        return self._path.network.gradient()

    def cosines(self) -> Vector:
        """Of each update with the sum of all."""
        path = self._path
        length = math.hypot(*(float(np.linalg.norm(part)) for part in path.direction.values()))
        lengths = np.array([update.norm * length or 1.0 for update in path.updates])
        return np.asarray(path.dots(path.direction) / lengths)

    @torch.no_grad()
    def _gain_along(self, direction: Tensors) -> float:
        self._path.move(direction, 1.0)
        return self.start - self._loss()

    def _loss(self, weight: float = 1.0) -> float:
        def part(batch: object, size: int) -> float:
            loss = self._objective(batch) * (weight * size / len(self._samples))
            if loss.requires_grad:
                torch.autograd.backward(loss)
            return loss.item()

        return sum(map_batches(part, self._path.network, self._samples, self._size))
