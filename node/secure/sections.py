"""What an author puts into the sum, and how a model's tensors lie in that one long vector."""

import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np

from node.learning.model.codec import Update, quantise
from node.learning.model.schema import (
    Array,
    Joined,
    Readable,
    Schema,
    Tensors,
    TensorSpec,
    pieces_of,
)
from node.secure.totals import MOST, Shape, Totals

STEPS_AN_OCTAVE = 8
"""Declared numbers are public, and so are rounded to a power of 2^(1/8)."""
LEAST_VARIANCE = 1e-3
"""Of the base model's, for BatchNorm: a negative one would make every output NaN."""
_WORD = struct.Struct(">4fBII7x")


class Section(IntEnum):
    CHANGE = 0
    BUFFERS = 1
    """The change of those that are floats."""
    GRADIENT = 2
    """Of the loss on the author's hold-out, over that loss, where the task has no shared set."""
    COUNTERS = 3
    """The change of the buffers that are no floats. In one section, they would drown the others."""


class Declared(NamedTuple):
    """What an author registers on the chain: each section's norm, and its totals' shape."""

    change: float
    buffers: float
    gradient: float
    counters: float
    shape: Shape = Shape()

    def encode(self) -> bytes:
        return _WORD.pack(*map(_coarse, self[:4]), *self.shape)

    @classmethod
    def decode(cls, word: bytes) -> Self:
        *norms, family, figures, classes = _WORD.unpack(word)
        shape = Shape(family, min(figures, MOST), min(classes, MOST))
        return cls._make([*(value if 0 < value < math.inf else 0.0 for value in norms), shape])


@dataclass(frozen=True)
class Summand:
    sections: list[Readable]
    """Flat and float32. One that the task has no use for is empty."""
    totals: Totals
    record: bytes = b""
    """Of the sums that the authors took together, if any."""

    @classmethod
    def of(
        cls, schema: Schema, base: Tensors, update: Update, gradient: Readable, totals: Totals
    ) -> Self:
        def changes(section: Section) -> Array:
            with np.errstate(all="ignore"):  # A mask's infinities stay as they are.
                found = Joined(
                    update.buffers[s.name].astype(np.float64) - base[s.name].astype(np.float64)
                    for s in _specs(schema, section)
                )[:]
            return np.asarray(np.nan_to_num(found, posinf=0, neginf=0))

        return cls(
            [update.flat, changes(Section.BUFFERS), gradient, changes(Section.COUNTERS)], totals
        )

    @cached_property
    def norms(self) -> list[float]:
        return list(map(norm_of, self.sections))

    @property
    def declared(self) -> Declared:
        return Declared._make([*self.norms, self.totals.shape])


def size_of(schema: Schema, section: Section) -> int:
    return sum(spec.size for spec in _specs(schema, section))


def norm_of(values: Readable) -> float:
    """The same bits on any machine, since the order of the additions is fixed."""
    wide = (piece.astype(np.float64) for piece in pieces_of(values))
    return math.sqrt(math.fsum(np.add.accumulate(piece * piece)[-1] for piece in wide))


def quantised(schema: Schema, change: Array) -> Update:
    """The authors' mean change, as if one member had submitted it."""
    changes = split(schema.parameters, change)
    return quantise(schema, lambda spec: changes[spec.name].copy())


def with_buffers(
    schema: Schema, base: Tensors, update: Update, means: Mapping[Section, Readable]
) -> Update:
    buffers = {spec.name: base[spec.name] for spec in schema.buffers}
    for section in means.keys() & {Section.BUFFERS, Section.COUNTERS}:
        changes = split(specs := _specs(schema, section), means[section][:])
        for spec in specs:
            buffers[spec.name] = _moved(
                spec, base[spec.name], changes[spec.name].reshape(spec.shape)
            )
    return Update(update.scales, update.levels, buffers)


def _moved(spec: TensorSpec, before: Array, change: Array) -> Array:
    old = before.astype(np.float64)
    if "float" in spec.dtype:
        largest = float(spec.limits.max)
        least = old * LEAST_VARIANCE if spec.name.endswith("running_var") else -largest
        new, is_moved = (old + change).clip(least, largest), np.isfinite(old)
    else:
        limits = np.iinfo(np.uint8 if spec.dtype == "bool" else spec.dtype)
        most = 1 if spec.dtype == "bool" else min(limits.max, 2**62)
        new, is_moved = np.rint(old + change).clip(limits.min, most), np.rint(change) != 0
    return np.where(is_moved, np.asarray(new).astype(spec.numpy_dtype), before)


def span_of(schema: Schema, name: str) -> slice:
    """Of a parameter within a section."""
    ends = accumulate(spec.size for spec in schema.parameters)
    pairs = zip(schema.parameters, ends, strict=True)
    return next(slice(end - spec.size, end) for spec, end in pairs if spec.name == name)


def split(specs: list[TensorSpec], values: Array) -> dict[str, Array]:
    ends = accumulate(spec.size for spec in specs)
    return {s.name: values[end - s.size : end] for s, end in zip(specs, ends, strict=True)}


def _specs(schema: Schema, section: Section) -> list[TensorSpec]:
    if section in (Section.CHANGE, Section.GRADIENT):
        return schema.parameters
    return [s for s in schema.buffers if ("float" in s.dtype) == (section is Section.BUFFERS)]


def _coarse(value: float) -> float:
    steps = round(STEPS_AN_OCTAVE * math.log2(min(max(value, 1e-30), 1e30)))
    return 2.0 ** (steps / STEPS_AN_OCTAVE) if value else 0.0
