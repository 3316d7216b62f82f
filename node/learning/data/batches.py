"""Runs work on batches of samples, with the quicker matrix products where those pay off.

oneDNN compiles each new shape, for 3 ms and 3 MB, so it gets only large batches that recur.
"""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from node.learning.data.samples import Samples, batch_count, to_device
from node.learning.model.network import Network
from node.system.tuning import onednn_is_better, onednn_products

LARGE_PRODUCTS = 5_000_000
"""Multiplications in a batch's forward pass."""
LONG_BATCH = 256
"""A last batch has a shape of its own, which from this length is worth compiling."""


def map_batches[T](
    work: Callable[[Any, int], T], network: Network, samples: Samples, size: int
) -> list[T]:
    """`work` gets each batch in order, on the network's device, and its length."""
    weights = sum(parameter.numel() for parameter in network.parameters if parameter.ndim == 2)
    regular, results = samples.are_tensors and network.device.type == "cpu", []
    for batch, length in samples.chunks(size):
        recurs = regular and (length == size or length >= LONG_BATCH)
        quick = recurs and weights * length >= LARGE_PRODUCTS and onednn_is_better()
        with onednn_products() if quick else nullcontext():
            results.append(work(to_device(batch, network.device), length))
    return results


@dataclass(frozen=True)
class Epoch:
    """Iterating or running it gives one freshly shuffled pass over the samples."""

    network: Network
    samples: Samples
    batch_size: int
    generator: np.random.Generator

    def __len__(self) -> int:
        return batch_count(len(self.samples), self.batch_size)

    def __iter__(self) -> Iterator[Any]:
        batches = self._shuffled().chunks(self.batch_size)
        return (to_device(batch, self.network.device) for batch, _ in batches)

    def run(self, step: Callable[[Any], None]) -> None:
        map_batches(lambda batch, _: step(batch), self.network, self._shuffled(), self.batch_size)

    def _shuffled(self) -> Samples:
        return self.samples.take(self.generator.permutation(len(self.samples)))
