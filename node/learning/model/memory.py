"""The sketches of recent updates and steps that travel with each model, a row of int8 each."""

from collections.abc import Sequence

import numpy as np

from node.learning.model.codec import Memory, Update
from node.learning.model.schema import Array, Schema
from node.learning.model.sketch import WIDTH
from p2p.errors import MalformedError

MAX_ROWS = 512


def most_bytes(schema: Schema, width: int = WIDTH) -> int:
    """Too many rows would span everything, and leave nothing new."""
    return min(MAX_ROWS, _width(schema, width) // 4) * _width(schema, width)


def remember(
    schema: Schema, memory: Memory, updates: Sequence[Update], rounds: int, width: int = WIDTH
) -> Memory:
    """Add the updates' directions, and forget the oldest rows beyond `rounds` times as many."""
    sketches = (update.sketch(width) for update in updates if update.norm)
    added = b"".join(
        np.rint(one / (np.abs(one).max() or 1.0) * 127).astype(np.int8).data for one in sketches
    )
    # A round with few updates must not wipe out the earlier ones.
    kept = min(max(rounds * len(added), len(memory)), most_bytes(schema, width))
    return (memory + added)[-kept:] if kept else b""


def recall(schema: Schema, memory: Memory, width: int = WIDTH) -> Array:
    if len(memory) % _width(schema, width) or len(memory) > most_bytes(schema, width):
        raise MalformedError("the model's memory is not a list of sketches")
    return np.frombuffer(memory, np.int8).reshape(-1, _width(schema, width))


def _width(schema: Schema, most: int) -> int:
    return min(most, sum(spec.size for spec in schema.parameters))
