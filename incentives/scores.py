"""Scores as they go to the chain: each validator's sheet, and the medians of all sheets."""

import struct
from collections.abc import Collection, Sequence
from enum import IntEnum
from statistics import mode
from typing import NamedTuple

import numpy as np

from incentives.shapley import Vector

FULL = 32767
"""The score of an update that would, with all of the weight, take away the whole loss."""
MISSING = -32768
_SCORE, _MEDIAN = struct.Struct(">hh"), struct.Struct(">hhH")


class Score(NamedTuple):
    shared: int
    """On the shared validation set; on the hold-out where the task has none."""
    holdout: int


class Median(NamedTuple):
    shared: int
    holdout: int
    spread: int
    """How far the validators' hold-out scores typically lie from `shared`; twice that if the
    task has no shared set."""


class Refusal(IntEnum):
    """Why a well-formed update is not scored. Only secure rounds have the last four."""

    STALE = 1
    TWIN = 2
    MEMORISED = 3
    FOREIGN = 4
    TOO_LONG = 5
    UNCONFIRMED = 6
    FALSE_DISPUTE = 7
    UNUSABLE = 8


type Mark = Score | Refusal | None
"""None stands for an update that was missing or malformed."""
type Finding = Median | Refusal | None
"""The committee's mark."""
_REFUSALS = {int(refusal): refusal for refusal in Refusal}


def to_points(values: Vector, shares: Vector, loss: float) -> list[int]:
    """Each Shapley value over its member's share of the weight, as a part of the loss."""
    scales = shares * abs(loss)
    parts = np.divide(values, scales, out=np.zeros(len(values)), where=scales > 0)
    return [int(part * FULL) for part in parts.clip(-1, 1)]


def findings_of(sheets: Collection[Sequence[Mark]], updates: int, validators: int) -> list[Finding]:
    """An update is valid if a majority of validators scored it.

    An author's own score counts too: then, with an honest majority, every median lies between
    two honest scores.
    """
    return [_finding([sheet[index] for sheet in sheets], validators) for index in range(updates)]


def _finding(marks: Sequence[Mark], validators: int) -> Finding:
    scores = [mark for mark in marks if isinstance(mark, Score)]
    if 2 * len(scores) > validators:
        shared, holdout = map(middle, zip(*scores, strict=True))
        spread = middle([abs(one.holdout - shared) for one in scores])
        # With no shared set, the median is itself made of hold-outs, and has their noise too.
        has_shared = 2 * sum(one.shared == one.holdout for one in scores) <= len(scores)
        return Median(shared, holdout, spread if has_shared else min(2 * spread, 2 * FULL))
    refusals = sorted(mark for mark in marks if isinstance(mark, Refusal))
    return mode(refusals) if 2 * len(refusals) > validators else None


def middle(values: Sequence[int]) -> int:
    ordered = sorted(values)
    return divide(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2], 2)


def divide(dividend: int, divisor: int) -> int:
    """Towards zero, as the EVM does."""
    return dividend // divisor if dividend >= 0 else -(-dividend // divisor)


def encode_scores(marks: Sequence[Mark]) -> bytes:
    pairs = (mark if isinstance(mark, Score) else (MISSING, mark or MISSING) for mark in marks)
    return b"".join(_SCORE.pack(*pair) for pair in pairs)


def decode_marks(data: bytes) -> list[Mark]:
    return [
        _REFUSALS.get(pair[1]) if MISSING in pair else Score(*pair)
        for pair in _SCORE.iter_unpack(data)
    ]


def encode_findings(findings: Sequence[Finding]) -> bytes:
    rows = (one if isinstance(one, Median) else (MISSING, one or 0, 0) for one in findings)
    return b"".join(_MEDIAN.pack(*row) for row in rows)


def decode_findings(data: bytes) -> list[Finding]:
    """To the contract, any positive reason is a refusal."""
    return [
        Median(*row)
        if row[0] != MISSING
        else Refusal(min(row[1], len(Refusal)))
        if row[1] > 0
        else None
        for row in _MEDIAN.iter_unpack(data)
    ]
