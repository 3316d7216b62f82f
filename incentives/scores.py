"""Scores as the contract takes them: 16-bit points, two an update."""

import struct
from collections.abc import Sequence
from enum import IntEnum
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


class Refusal(IntEnum):
    """Why a validator would not score a well-formed update."""

    STALE = 1
    TWIN = 2
    MEMORISED = 3
    FOREIGN = 4


Mark = Score | Refusal | None
"""None stands for an update that was missing or malformed."""
_REFUSALS = {(MISSING, int(refusal)): refusal for refusal in Refusal}


def to_points(values: Vector, loss: float) -> list[int]:
    """Scale Shapley values, so that a round in which little happens is not blown up to noise."""
    scale = max(float(np.abs(values).sum()), FULL_GAIN * abs(loss))
    return [int(value / scale * FULL) if scale else 0 for value in values]


def encode_scores(marks: Sequence[Mark]) -> bytes:
    pairs = (mark if isinstance(mark, Score) else (MISSING, mark or MISSING) for mark in marks)
    return b"".join(struct.pack(">hh", *pair) for pair in pairs)


def decode_marks(data: bytes) -> list[Mark]:
    return [
        _REFUSALS.get(pair) if MISSING in pair else Score(*pair)
        for pair in struct.iter_unpack(">hh", data)
    ]


def decode_scores(data: bytes) -> list[Score | None]:
    """As the contract reads a sheet: to it, a refused update is a missing one."""
    return [mark if isinstance(mark, Score) else None for mark in decode_marks(data)]
