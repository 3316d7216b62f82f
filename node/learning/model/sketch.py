"""A sketch adds every parameter, under a fixed random sign, into one of a few thousand sums.

It keeps inner products on average, so validators can tell what is new in an update without holding
the earlier ones.
"""

import hashlib
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from node.learning.model.schema import CHUNK, Array, Readable, Schema, pieces

WIDTH = 8192
WIDE = CHUNK
"""For secure rounds, which remember only their steps and must tell more from fewer numbers."""


def sketch(
    tensors: Mapping[str, Readable], scales: Mapping[str, float] | None = None, width: int = WIDTH
) -> Array:
    """Of 16-bit levels and their scales, the same bits on any machine."""
    width = min(width, sum(tensor.size for tensor in tensors.values()))
    total, offset = np.zeros(2 * width), 0
    for name, tensor in tensors.items():
        flat, sums = tensor.ravel(), np.zeros(min(width, tensor.size))
        for piece in pieces(flat.size):
            # A piece's few terms a sum stay below 2**24, and so are exact in float32 too.
            signed = flat[piece] * _signs(offset + piece.start)[: piece.stop - piece.start]
            whole = signed.size - signed.size % width
            if whole:
                sums += signed[:whole].reshape(-1, width).sum(axis=0)
            sums[: signed.size - whole] += signed[whole:]
        total[offset % width :][: sums.size] += sums * (scales[name] if scales else 1.0)
        offset += flat.size
    return np.asarray(total[:width] + total[width:])


def signs_of(schema: Schema) -> Array:
    """Of all parameters in their order. The n-th goes into sum n, modulo the width."""
    signs, offset = np.empty(sum(spec.size for spec in schema.parameters), np.int8), 0
    for spec in schema.parameters:
        for piece in pieces(spec.size):
            own = _signs(offset + piece.start)[: piece.stop - piece.start]
            signs[offset + piece.start : offset + piece.stop] = own
        offset += spec.size
    return signs


def evening(size: int) -> Array:
    """Factors under which noise on `size` parameters is as strong in one sum as in any other.

    Some sums have one term more, which matters only while they have few.
    """
    terms, longer = divmod(size, min(WIDTH, size))
    factors = np.ones(min(WIDTH, size), np.float32)
    if terms < 16:
        factors[:longer] = (terms / (terms + 1)) ** 0.5
    return factors


@lru_cache(maxsize=32)
def _signs(start: int) -> Array:
    stream = hashlib.shake_128(f"fedledger sketch {start}".encode()).digest(CHUNK // 8)
    return 1 - 2 * np.unpackbits(np.frombuffer(stream, np.uint8)).astype(np.float32)
