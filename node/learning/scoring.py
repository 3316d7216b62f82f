"""What each update is worth on one validation set."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import cached_property

import numpy as np
import torch

from incentives.shapley import Vector
from node.learning.blend import Blend, clip_factor, clip_radius
from node.learning.codec import Model, Update
from node.learning.data import Samples
from node.learning.feed import feed
from node.learning.network import Network, to_torch
from node.learning.objective import Objective
from node.learning.schema import Tensors, pieces

Measure = Callable[["Match"], Vector]


class Game:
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
        self, objective: Objective, samples: Samples, batch_size: int, measure: Measure
    ) -> tuple[Vector, float]:
        """Every update's worth, and the base model's loss."""
        self.network.write(self._base.tensors)
        with self.network.judging(batch_statistics=min(len(samples), batch_size) > 1):
            match = Match(self, objective, samples, batch_size)
            if not math.isfinite(match.start):
                return np.zeros(len(self.updates)), 0.0
            values = np.asarray(measure(match), np.float64).reshape(len(self.updates))
        return np.nan_to_num(values, posinf=0, neginf=0), match.start

    @cached_property
    def direction(self) -> Tensors:
        return self.direction_of(self.factors)

    def direction_of(self, factors: Sequence[float]) -> Tensors:
        direction = {}
        for spec in self.network.schema.parameters:
            direction[spec.name] = np.empty(spec.size, np.float32)
            for piece, mean in Blend(self.updates, factors).of(spec):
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


class Match:
    """A game on one set of samples, as a measure sees it. Players are numbered from 0."""

    def __init__(self, game: Game, objective: Objective, samples: Samples, size: int) -> None:
        self._game, self._objective, self._samples, self._size = game, objective, samples, size
        self.players = len(game.updates)
        self.shares, self.reputations = np.array(game.shares), np.array(game.reputations)
        with torch.no_grad():
            self.start = self._loss()

    @cached_property
    def gain(self) -> float:
        """The worth of all players together."""
        return self._gain_along(self._game.direction)

    def worth(self, coalition: Collection[int]) -> float:
        """By how much these players' updates lower the loss."""
        factors = [own * (player in coalition) for player, own in enumerate(self._game.factors)]
        return self._gain_along(self._game.direction_of(factors))

    def slopes(self, ts: Vector, weights: Vector) -> Vector:
        game = self._game
        game.network.module.zero_grad()
        for t, weight in zip(ts.tolist(), weights.tolist(), strict=True):
            game.move(game.direction, t)
            self._loss(weight)
        return np.asarray(game.dots(game.network.gradient()) * game.factors)

    def cosines(self) -> Vector:
        """Of each update with the sum of all."""
        game = self._game
        length = math.hypot(*(float(np.linalg.norm(part)) for part in game.direction.values()))
        lengths = np.array([update.norm * length or 1.0 for update in game.updates])
        return np.asarray(game.dots(game.direction) / lengths)

    @torch.no_grad()
    def _gain_along(self, direction: Tensors) -> float:
        self._game.move(direction, 1.0)
        return self.start - self._loss()

    def _loss(self, weight: float = 1.0) -> float:
        total, samples = 0.0, self._samples
        for batch, size in feed(self._game.network, samples, self._size):
            loss = self._objective(batch) * (weight * size / len(samples))
            if loss.requires_grad:
                torch.autograd.backward(loss)
            total += loss.item()
        return total
