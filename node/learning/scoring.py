"""What each update is worth on one validation set."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch

from incentives.shapley import Vector, path_shapley
from node.learning.aggregate import clip, combine
from node.learning.codec import Model, Update, pieces
from node.learning.data import Samples, to_device
from node.learning.network import Network, to_torch
from node.learning.objective import Objective


class Game:
    """The straight path from the base model along the round's clipped, weighted updates."""

    def __init__(
        self, network: Network, base: Model, updates: Sequence[Update], weights: Sequence[int]
    ) -> None:
        self._network, self._base, self._updates = network, base, updates
        self.factors, _ = clip(updates, weights, base.ceiling)

    def values(
        self, objective: Objective, samples: Samples, batch_size: int
    ) -> tuple[Vector, float]:
        """Every update's Shapley value, and the base model's loss."""
        self._network.write(self._base.tensors)
        _judging_mode(self._network.module, batch_statistics=min(len(samples), batch_size) > 1)
        device = self._network.device

        def loss_at(t: float) -> float:
            self._move_to(t)
            total = 0.0
            for batch, size in samples.chunks(batch_size):
                loss = objective(to_device(batch, device)) * (size / len(samples))
                if loss.requires_grad:
                    torch.autograd.backward(loss)
                total += loss.item()
            return total

        def gradient(t: float) -> Vector:
            self._network.module.zero_grad()
            # cuDNN's recurrent layers refuse a backward pass in eval mode.
            with torch.enable_grad(), torch.backends.cudnn.flags(enabled=not self._recurrent):
                loss_at(t)
            parts = [
                (torch.zeros_like(p) if p.grad is None else p.grad.to_dense()).reshape(-1).float()
                for p in self._network.parameters
            ]
            return torch.cat(parts).cpu().numpy()

        with torch.no_grad():
            start = loss_at(0.0)
            gain = start - loss_at(1.0)
        if not math.isfinite(start):
            return np.zeros(len(self._updates)), 0.0
        return np.nan_to_num(path_shapley(gradient, self._project, gain), posinf=0, neginf=0), start

    @cached_property
    def _recurrent(self) -> bool:
        return any(isinstance(layer, torch.nn.RNNBase) for layer in self._network.module.modules())

    @cached_property
    def _path(self) -> list[tuple[torch.Tensor, torch.Tensor]]:
        network, path = self._network, []
        for spec, like in zip(network.schema.parameters, network.parameters, strict=True):
            direction = np.empty(spec.size, np.float32)
            for piece, mean in combine(spec, self._updates, self.factors):
                direction[piece] = mean
            start = to_torch(self._base.tensors[spec.name]).to(like)
            path.append((start, torch.from_numpy(direction).to(like).reshape(spec.shape)))
        return path

    @torch.no_grad()
    def _move_to(self, t: float) -> None:
        for parameter, (start, direction) in zip(self._network.parameters, self._path, strict=True):
            torch.add(start, direction, alpha=t, out=parameter)

    def _project(self, gradient: Vector) -> Vector:
        dots, at = np.zeros(len(self._updates)), 0
        for spec in self._network.schema.parameters:
            part = gradient[at : at + spec.size]
            at += spec.size
            for index, update in enumerate(self._updates):
                levels = update.levels[spec.name].reshape(-1)
                dot = sum(float(levels[p].astype(np.float32) @ part[p]) for p in pieces(spec.size))
                dots[index] += update.scales[spec.name] * dot
        return dots * self.factors


def _judging_mode(module: torch.nn.Module, batch_statistics: bool) -> None:
    """Eval mode, except that BatchNorm uses each batch's statistics if it does in training.

    The base model's running statistics do not fit the moved weights, so under them honest updates
    look harmful. The updates' own statistics are their authors' word, and are not used.
    """
    layers = [
        layer
        for layer in module.train().modules()
        if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm) and layer.training
    ]
    module.eval()
    for layer in layers:
        layer.train(batch_statistics)
