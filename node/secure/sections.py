"""What an author puts into the sum, and how a model's tensors lie in that one long vector."""

import math
import struct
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
_WORD = struct.Struct(">3fBII11x")


class Section(IntEnum):
    CHANGE = 0
    BUFFERS = 1
    """The change of those that are floats."""
    GRADIENT = 2
    """Of the loss on the author's hold-out, over that loss, where the task has no shared set."""


class Declared(NamedTuple):
    """What an author registers on the chain: each section's norm, and its totals' shape."""

    change: float
    buffers: float
    gradient: float
    shape: Shape = Shape()

    def encode(self) -> bytes:
        return _WORD.pack(*map(_coarse, self[:3]), *self.shape)

    @classmethod
    def decode(cls, word: bytes) -> Self:
        *norms, family, figures, classes = _WORD.unpack(word)
        change, buffers, gradient = (value if 0 < value < math.inf else 0.0 for value in norms)
        return cls(change, buffers, gradient, Shape(family, min(figures, MOST), min(classes, MOST)))


@dataclass(frozen=True)
class Summand:
    sections: list[Readable]
    """Flat and float32. One that the task has no use for is empty."""
    totals: Totals

    @classmethod
    def of(
        cls, schema: Schema, base: Tensors, update: Update, gradient: Readable, totals: Totals
    ) -> Self:
        with np.errstate(all="ignore"):  # A mask's infinities stay as they are.
            buffers = Joined(
                update.buffers[s.name].astype(np.float64) - base[s.name].astype(np.float64)
                for s in _float_buffers(schema)
            )[:]
        return cls([update.flat, np.nan_to_num(buffers, posinf=0, neginf=0), gradient], totals)

    @cached_property
    def norms(self) -> list[float]:
        return list(map(norm_of, self.sections))

    @property
    def declared(self) -> Declared:
        change, buffers, gradient = self.norms
        return Declared(change, buffers, gradient, self.totals.shape)


def size_of(schema: Schema, section: Section) -> int:
    specs = _float_buffers(schema) if section is Section.BUFFERS else schema.parameters
    return sum(spec.size for spec in specs)


def norm_of(values: Readable) -> float:
    """The same bits on any machine, since the order of the additions is fixed."""
    wide = (piece.astype(np.float64) for piece in pieces_of(values))
    return math.sqrt(math.fsum(np.add.accumulate(piece * piece)[-1] for piece in wide))


def quantised(schema: Schema, change: Array) -> Update:
    """The authors' mean change, as if one member had submitted it."""
    changes = split(schema.parameters, change)
    return quantise(schema, lambda spec: changes[spec.name].copy())


def with_buffers(schema: Schema, base: Tensors, update: Update, changes: Readable | None) -> Update:
    """Integer buffers stay the base's."""
    buffers = {spec.name: base[spec.name] for spec in schema.buffers}
    if changes is not None:
        specs = _float_buffers(schema)
        for spec, change in zip(specs, split(specs, changes[:]).values(), strict=True):
            old, largest = base[spec.name].astype(np.float64), float(spec.limits.max)
            least = old * LEAST_VARIANCE if spec.name.endswith("running_var") else -largest
            new = (old + change.reshape(spec.shape)).clip(least, largest)
            buffers[spec.name] = np.where(np.isfinite(old), new, old).astype(spec.numpy_dtype)
    return Update(update.scales, update.levels, buffers)


def span_of(schema: Schema, name: str) -> slice:
    """Of a parameter within a section."""
    ends = accumulate(spec.size for spec in schema.parameters)
    pairs = zip(schema.parameters, ends, strict=True)
    return next(slice(end - spec.size, end) for spec, end in pairs if spec.name == name)


def split(specs: list[TensorSpec], values: Array) -> dict[str, Array]:
    ends = accumulate(spec.size for spec in specs)
    return {s.name: values[end - s.size : end] for s, end in zip(specs, ends, strict=True)}


def _float_buffers(schema: Schema) -> list[TensorSpec]:
    return [spec for spec in schema.buffers if "float" in spec.dtype]


def _coarse(value: float) -> float:
    steps = round(STEPS_AN_OCTAVE * math.log2(min(max(value, 1e-30), 1e30)))
    return 2.0 ** (steps / STEPS_AN_OCTAVE) if value else 0.0
