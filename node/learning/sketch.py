"""Short sketches of updates, and the memory of them that travels with each model.

A sketch adds every parameter, under a fixed random sign, into one of `WIDTH` sums. It keeps inner
products on average, so seats can tell what is new in an update without holding the earlier ones.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from node.learning.codec import CHUNK, Update, pieces
from node.learning.schema import Array, Schema, Tensors

WIDTH = 8192
MAX_REMEMBERED = 512


def width_of(schema: Schema) -> int:
    return min(WIDTH, sum(spec.size for spec in schema.parameters))


def capacity_of(schema: Schema) -> int:
    """Too many sketches would span everything, and leave nothing new."""
    return min(MAX_REMEMBERED, width_of(schema) // 4)


def sketch(schema: Schema, tensors: Tensors, scales: Mapping[str, float] | None = None) -> Array:
    """Of whole numbers, the same bits on any machine."""
    width, offset = width_of(schema), 0
    total = np.zeros(width)
    for spec in schema.parameters:
        flat, sums = tensors[spec.name].reshape(-1), np.zeros(width)
        for piece in pieces(spec.size):
            # A piece's few terms a sum stay below 2**24, and so are exact in float32 too.
            signed = flat[piece] * _signs(offset + piece.start)[: piece.stop - piece.start]
            whole = signed.size - signed.size % width
            sums += signed[:whole].reshape(-1, width).sum(axis=0)
            sums[: signed.size - whole] += signed[whole:]
        total += np.roll(sums, offset) * (scales[spec.name] if scales else 1.0)
        offset += spec.size
    return total


def sketches(schema: Schema, updates: Iterable[Update]) -> Array:
    rows = [sketch(schema, update.levels, update.scales) for update in updates]
    return np.reshape(rows, (-1, width_of(schema)))


def remember(schema: Schema, memory: bytes, updates: Sequence[Update], rounds: int) -> bytes:
    """Add the updates' directions, as int8, and forget the oldest beyond `rounds` times as many."""
    rows = sketches(schema, (update for update in updates if update.norm))
    peaks = np.abs(rows).max(axis=1, keepdims=True)
    added = np.rint(rows / np.where(peaks > 0, peaks, 1) * 127).astype(np.int8).tobytes()
    width = width_of(schema)
    # A round with few updates must not wipe out the earlier ones.
    kept = min(max(rounds * len(rows) * width, len(memory)), capacity_of(schema) * width)
    return (memory + added)[-kept:] if kept else b""


def recall(schema: Schema, memory: bytes) -> Array:
    return np.frombuffer(memory, np.int8).reshape(-1, width_of(schema))


@lru_cache(maxsize=32)
def _signs(start: int) -> Array:
    stream = hashlib.shake_128(f"fedledger sketch {start}".encode()).digest(CHUNK // 8)
    return 1 - 2 * np.unpackbits(np.frombuffer(stream, np.uint8)).astype(np.float32)
