"""Hands batches to a network, and picks the quicker matrix products for them.

On AMD's processors, torch's default library leaves AVX-512 unused, and oneDNN is twice as fast. But
oneDNN compiles each new shape, for 3 ms and 3 MB, so it gets only large batches that recur.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch

from node.learning.data import Samples, batch_count, to_device
from node.learning.network import Network

LARGE_PRODUCTS = 5_000_000
"""Multiplications in a batch's forward pass."""
LONG_BATCH = 256
"""A last batch has a shape of its own, which from this length is worth compiling."""


def feed(network: Network, samples: Samples, size: int) -> Iterator[tuple[Any, int]]:
    """Batches in order, each with its length. The choice of products holds until the next."""
    weights = sum(parameter.numel() for parameter in network.parameters if parameter.ndim == 2)
    regular = samples.are_tensors and network.device.type == "cpu"
    for batch, length in samples.chunks(size):
        recurs = regular and (length == size or length >= LONG_BATCH)
        quick = recurs and weights * length >= LARGE_PRODUCTS and _keeps_precision()
        with _on_onednn() if quick else nullcontext():
            yield to_device(batch, network.device), length


@dataclass(frozen=True)
class Epoch:
    """Iterating gives one freshly shuffled pass over the samples."""

    network: Network
    samples: Samples
    batch_size: int
    generator: np.random.Generator

    def __len__(self) -> int:
        return batch_count(len(self.samples), self.batch_size)

    def __iter__(self) -> Iterator[Any]:
        shuffled = self.samples.take(self.generator.permutation(len(self.samples)))
        return (batch for batch, _ in feed(self.network, shuffled, self.batch_size))


@contextmanager
def _on_onednn() -> Iterator[None]:
    """torch gives oneDNN float32 products only together with leave to round them to bfloat16."""
    products: Any = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before, products.fp32_precision = products.fp32_precision, "bf16"
    try:
        yield
    finally:
        products.fp32_precision = before


@cache
def _keeps_precision() -> bool:
    """Processors with matrix units take that leave, and seats' scores would then differ."""
    fine = torch.full((LONG_BATCH, LONG_BATCH), 1 + 2.0**-14, dtype=torch.float32)
    with _on_onednn(), torch.autocast("cpu", enabled=False):
        return bool((fine @ torch.ones_like(fine) > LONG_BATCH).all())
