"""What each update is worth on one validation set."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch

from incentives.shapley import Vector, path_shapley
from node.learning.blend import Blend, clip_factor, clip_radius
from node.learning.codec import Model, Update
from node.learning.data import Samples, to_device
from node.learning.network import Network, to_torch
from node.learning.objective import Objective
from node.learning.schema import Tensors, pieces


class Game:
    """The straight path from the base model along the round's clipped, weighted updates."""

    def __init__(
        self, network: Network, base: Model, updates: Sequence[Update], weights: Sequence[int]
    ) -> None:
        self._network, self._base, self._updates = network, base, updates
        radius = clip_radius(updates, weights, base.ceiling)
        pairs = list(zip(updates, weights, strict=True))
        total = sum(weight for update, weight in pairs if update.norm) or 1
        self.factors = [weight / total * clip_factor(u, radius) for u, weight in pairs]

    def values(
        self, objective: Objective, samples: Samples, batch_size: int
    ) -> tuple[Vector, float]:
        """Every update's Shapley value, and the base model's loss."""
        self._network.write(self._base.tensors)
        device = self._network.device

        def loss_at(t: float, weight: float = 1.0) -> float:
            self._move_to(t)
            total = 0.0
            for batch, size in samples.chunks(batch_size):
                loss = objective(to_device(batch, device)) * (weight * size / len(samples))
                if loss.requires_grad:
                    torch.autograd.backward(loss)
                total += loss.item()
            return total

        def slopes(ts: Vector, weights: Vector) -> Vector:
            self._network.module.zero_grad()
            for t, weight in zip(ts.tolist(), weights.tolist(), strict=True):
                loss_at(t, weight)
            return self._project(self._network.gradient())

        with self._network.judging(batch_statistics=min(len(samples), batch_size) > 1):
            with torch.no_grad():
                start = loss_at(0.0)
                gain = start - loss_at(1.0)
            if not math.isfinite(start):
                return np.zeros(len(self._updates)), 0.0
            values = path_shapley(slopes, gain)
        return np.nan_to_num(values, posinf=0, neginf=0), start

    @cached_property
    def _path(self) -> list[tuple[torch.Tensor, torch.Tensor]]:
        network, path = self._network, []
        for spec, like in zip(network.schema.parameters, network.parameters, strict=True):
            direction = np.empty(spec.size, np.float32)
            for piece, mean in Blend(self._updates, self.factors).of(spec):
                direction[piece] = mean
            start = to_torch(self._base.tensors[spec.name]).to(like)
            path.append((start, torch.from_numpy(direction).to(like).reshape(spec.shape)))
        return path

    @torch.no_grad()
    def _move_to(self, t: float) -> None:
        for parameter, (start, direction) in zip(self._network.parameters, self._path, strict=True):
            torch.add(start, direction, alpha=t, out=parameter)

    def _project(self, gradient: Tensors) -> Vector:
        dots = np.zeros(len(self._updates))
        for spec in self._network.schema.parameters:
            part = gradient[spec.name].ravel()
            for index, update in enumerate(self._updates):
                levels = update.levels[spec.name].ravel()
                dot = sum(float(levels[p].astype(np.float32) @ part[p]) for p in pieces(spec.size))
                dots[index] += update.scales[spec.name] * dot
        return dots * self.factors
