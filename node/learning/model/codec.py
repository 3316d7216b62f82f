"""The plain bytes of updates and models. docs/formats.md has the layouts."""

import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from node.learning.model.compression import Change, Layout
from node.learning.model.compression.int16 import int16
from node.learning.model.schema import (
    Array,
    Data,
    Joined,
    Readable,
    Schema,
    Tensors,
    TensorSpec,
    byte_size,
    chunks,
    pieces_of,
    unpack,
    unpack_lazily,
)
from node.learning.model.sketch import WIDTH, sketch
from p2p.errors import MalformedError
from p2p.manifest import Chunks

PLAIN = int16()
Memory = bytes | bytearray

_BOUNDS = struct.Struct("<dd")


@dataclass(frozen=True)
class Update:
    """A parameter's change is `scales[name] * levels[name]`; buffers are values, not changes."""

    scales: dict[str, float]
    levels: Mapping[str, Readable]
    buffers: Tensors

    @cached_property
    def norm(self) -> float:
        return math.sqrt(
            math.fsum(
                scale * scale * _sum_of_squares(self.levels[name])
                for name, scale in self.scales.items()
            )
        )

    @property
    def flat(self) -> Joined:
        return Joined((self.levels[name] for name in self.scales), self.scales.values())

    def sketch(self, width: int = WIDTH) -> Array:
        """Not kept between scoring and attesting: it would cost a validator 64 kB an update."""
        return sketch(self.levels, self.scales, width)


@dataclass(frozen=True)
class Model:
    tensors: Tensors
    ceiling: float
    """The largest norm to which the next round's updates may be clipped."""
    speed: float
    """An upper bound on the norm of the momentum."""
    class_shares: tuple[float, ...] = ()
    """Over all members, if a secure sum has counted them."""


class State(NamedTuple):
    """All that a model's blob holds. Trainers need only the model."""

    model: Model
    momentum: Mapping[str, Readable]
    memory: Memory = b""
    """Sketches of the last rounds' updates and steps."""
    variance: Mapping[str, Readable] | None = None
    """The second moments of an adaptive server optimiser."""


def update_size(schema: Schema, layout: Layout = PLAIN) -> int:
    return 4 * len(schema.parameters) + layout.size(schema) + byte_size(schema.buffers)


def quantise(schema: Schema, change: Change, peak: int = PLAIN.peak) -> Update:
    """A change that is not finite gets a scale that is not, and so is refused when decoded."""
    scales, levels = {}, {}
    with np.errstate(all="ignore"):
        for spec in schema.parameters:
            delta = change(spec)
            scale = np.float32(np.abs(delta).max(initial=0) / peak)
            if 0 < scale < math.inf:
                delta /= scale
                own = np.rint(delta, out=delta).clip(-peak, peak, out=delta).astype("<i2")
            else:
                own = np.zeros(spec.size, "<i2")
            scales[spec.name], levels[spec.name] = float(scale), own.reshape(spec.shape)
    return Update(scales, levels, {})


def difference(schema: Schema, base: Tensors, trained: Tensors, layout: Layout = PLAIN) -> Update:
    def change(spec: TensorSpec) -> Array:
        wide = np.float64 if spec.dtype == "float64" else np.float32
        return np.subtract(trained[spec.name].ravel(), base[spec.name].ravel(), dtype=wide)

    return quantise(schema, layout.thin(schema, change), layout.peak)


def encode_update(schema: Schema, base: Tensors, trained: Tensors, layout: Layout = PLAIN) -> bytes:
    return write_update(schema, difference(schema, base, trained, layout), trained, layout)


def write_update(schema: Schema, update: Update, trained: Tensors, layout: Layout) -> bytes:
    scales = np.array(list(update.scales.values()), "<f4").tobytes()
    levels, buffers = layout.write(schema, update.levels), chunks(schema.buffers, trained)
    return b"".join([scales, *levels, *buffers])


def decode_update(schema: Schema, base: Tensors, data: Data, layout: Layout = PLAIN) -> Update:
    _expect_size("update", data, update_size(schema, layout))
    scales = np.frombuffer(data[: 4 * len(schema.parameters)], "<f4")
    levels = layout.read(schema, data, scales.nbytes)
    for (name, own), scale in zip(levels.items(), scales, strict=True):
        if not 0 <= scale < math.inf:
            raise MalformedError(f"{name} changes by NaN or infinity")
        # A huge scale on tiny levels would cost the other updates their precision in the sum.
        peaks = (max(int(piece.max()), -int(piece.min())) for piece in pieces_of(own))
        if scale and all(peak < layout.peak // 2 for peak in peaks):
            raise MalformedError(f"{name} does not use the range of its levels")
    buffers = unpack(schema.buffers, data[len(data) - byte_size(schema.buffers) :])
    check_finite(buffers, base)
    return Update(
        {spec.name: float(scale) for spec, scale in zip(schema.parameters, scales, strict=True)},
        levels,
        buffers,
    )


def model_sizes(schema: Schema, adaptive: bool = False) -> dict[str, int]:
    return {
        "model": _BOUNDS.size + byte_size(schema.exchanged),
        "momentum": byte_size(schema.momentum),
        **({"variance": byte_size(schema.momentum)} if adaptive else {}),
    }


def encode_model(schema: Schema, state: State) -> dict[str, Chunks]:
    model, momentum, memory, variance = state
    bounds = _BOUNDS.pack(model.ceiling, model.speed)
    shares = np.array(model.class_shares, "<f4").tobytes()
    return {
        "model": chain([bounds], chunks(schema.exchanged, model.tensors)),
        "momentum": chunks(schema.parameters, momentum),
        **({"memory": [memoryview(memory)]} if memory else {}),
        **({"variance": chunks(schema.parameters, variance)} if variance else {}),
        **({"classes": [shares]} if shares else {}),
    }


def decode_model(
    schema: Schema, data: bytes | bytearray, classes: bytes | bytearray = b""
) -> Model:
    _expect_size("model", data, model_sizes(schema)["model"])
    ceiling, speed = _BOUNDS.unpack_from(data)
    if not (0 < ceiling < math.inf and 0 <= speed < math.inf):
        raise MalformedError("the model's step bounds are not finite")
    shares = np.frombuffer(classes, "<f4", len(classes) // 4).tolist()
    if len(classes) % 4 or not all(0 <= share <= 1 for share in shares):
        raise MalformedError("the model's shares of the classes are not between 0 and 1")
    return Model(unpack(schema.exchanged, data, _BOUNDS.size), ceiling, speed, tuple(shares))


def decode_momentum(schema: Schema, data: Data) -> Mapping[str, Readable]:
    _expect_size("momentum", data, model_sizes(schema)["momentum"])
    return unpack_lazily(schema.momentum, data)


def check_finite(tensors: Tensors, base: Tensors) -> None:
    """A buffer may keep an infinity that the task gave it, as attention masks do."""
    for name, tensor in tensors.items():
        finite = np.isfinite(tensor)
        if not finite.all() and not np.array_equal(
            tensor[~finite].view(np.uint8), base[name][~finite].view(np.uint8)
        ):
            raise MalformedError(f"{name} holds NaN or infinity")


def _expect_size(what: str, data: Data, size: int) -> None:
    if len(data) != size:
        raise MalformedError(f"the {what} has {len(data)} bytes, but this shape needs {size}")


def _sum_of_squares(levels: Readable) -> int:
    wide = (piece.astype(np.float64) for piece in pieces_of(levels))
    return sum(int(piece @ piece) for piece in wide)
