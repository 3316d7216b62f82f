"""Scores as the contract takes them: 16-bit points, two an update."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from incentives.shapley import Vector

FULL = 32767
"""The points that a validator has to give in a round, gains and harms together."""
MISSING = -32768
FULL_GAIN = 0.1
"""A round earns all its points if its updates move the loss by at least this share of it."""


class Score(NamedTuple):
    shared: int
    """On the shared validation set; on the hold-out where the task has none."""
    holdout: int


def to_points(values: Vector, loss: float) -> list[int]:
    """Scale Shapley values, so that a round in which little happens is not blown up to noise."""
    scale = max(float(np.abs(values).sum()), FULL_GAIN * abs(loss))
    return [int(value / scale * FULL) if scale else 0 for value in values]


def encode_scores(scores: Sequence[Score | None]) -> bytes:
    """None stands for an update that was missing or malformed."""
    return b"".join(struct.pack(">hh", *(score or (MISSING, MISSING))) for score in scores)


def decode_scores(data: bytes) -> list[Score | None]:
    return [None if MISSING in pair else Score(*pair) for pair in struct.iter_unpack(">hh", data)]
