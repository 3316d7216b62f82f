"""One pass over a validator's validation data that gathers all that the screens look at."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch

from node.learning.data.batches import map_batches
from node.learning.data.samples import Samples
from node.learning.model.codec import Model
from node.learning.model.network import Network
from node.learning.model.schema import Array
from node.learning.model.sketch import WIDTH, sketch
from node.learning.screening.whitened_layer import Layer, Whitening
from node.learning.training.objective import Objective

BATCHES = 16
MAX_BATCH = 64
MAX_INPUTS = 2048
MAX_ROWS = 256
"""Of a layer's inputs in one batch; a sequence model has one a token."""

_whitenings = WeakKeyDictionary[Network, Whitening]()
"""Each member's last. A first layer has the same inputs in every round."""


class Reading(NamedTuple):
    gradients: Array
    """A sketch for each batch."""
    layer: Layer | None


class Probe:
    def __init__(
        self, network: Network, objective: Objective, samples: Samples, size: int, shared: bool
    ) -> None:
        """A hold-out stands for one member only, so it says nothing of what inputs are normal."""
        self.schema = network.schema
        self._network, self._objective = network, objective
        self._size = min(max(-(-len(samples) // BATCHES), 2), MAX_BATCH, size)
        self._samples, _ = samples.split(BATCHES * self._size, seed=0)
        self._layer = _telling_layer(network) if shared else None

    def read(self, base: Model, width: int = WIDTH) -> Reading | None:
        """None if a gradient is not finite."""
        network = self._network
        network.write(base.tensors)
        name, total = self._layer[0] if self._layer else "", np.zeros((), np.float32)

        def gradient_sketch(batch: object, _: int) -> Array:
            nonlocal total
            network.module.zero_grad()
            torch.autograd.backward(self._objective(batch))
            gradient = network.gradient()
            total = total + gradient.get(name, 0)
            return sketch(gradient, width=width)

        with self._watching() as seen, network.judging(batch_statistics=self._size > 1):
            rows = np.array(map_batches(gradient_sketch, network, self._samples, self._size))
        if not np.isfinite(rows).all():
            return None
        if not seen:
            return Reading(rows, None)
        inputs = torch.cat(seen).detach().float().cpu().numpy()
        if network not in _whitenings or not _whitenings[network].is_of(inputs):
            _whitenings[network] = Whitening(inputs)
        layer = Layer(name, _whitenings[network], total, not seen[0].requires_grad)
        return Reading(rows, layer)

    @contextmanager
    def _watching(self) -> Iterator[list[torch.Tensor]]:
        seen: list[torch.Tensor] = []

        def note(_: torch.nn.Module, arguments: tuple[torch.Tensor, ...]) -> None:
            for inputs in arguments[:1]:
                rows = inputs.to_dense().reshape(-1, inputs.shape[-1])
                seen.append(rows[:: -(-len(rows) // MAX_ROWS) or 1].clone())

        if self._layer is None:
            yield seen
        else:
            with self._layer[1].register_forward_pre_hook(note):
                yield seen


def _telling_layer(network: Network) -> tuple[str, torch.nn.Linear] | None:
    """The first trained layer if it is linear, and else the linear layer of most inputs."""
    names = {
        id(p): s.name for p, s in zip(network.parameters, network.schema.parameters, strict=True)
    }
    trained = [
        module
        for module in network.module.modules()
        if any(id(parameter) in names for parameter in module.parameters(recurse=False))
    ]
    linear = [
        module
        for module in trained
        if isinstance(module, torch.nn.Linear)
        and id(module.weight) in names
        and module.in_features <= MAX_INPUTS
    ]
    if not linear:
        return None
    chosen = linear[0] if linear[0] is trained[0] else max(linear, key=lambda m: m.in_features)
    return names[id(chosen.weight)], chosen
