"""The plain bytes of updates and models. docs/formats.md has the layouts."""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from node.learning.schema import Array, Schema, Tensors, TensorSpec, byte_size, pack, pieces, unpack
from node.learning.sketch import sketch
from p2p.errors import MalformedError

LEVELS = 32767

_BOUNDS = struct.Struct("<dd")


@dataclass(frozen=True)
class Update:
    """A parameter's change is `scales[name] * levels[name]`; buffers are values, not changes."""

    scales: dict[str, float]
    levels: Tensors
    buffers: Tensors

    @cached_property
    def norm(self) -> float:
        return math.sqrt(
            math.fsum(
                scale * scale * _sum_of_squares(self.levels[name])
                for name, scale in self.scales.items()
            )
        )

    @cached_property
    def sketch(self) -> Array:
        return sketch(self.levels, self.scales)


@dataclass(frozen=True)
class Model:
    tensors: Tensors
    ceiling: float
    """The largest norm to which the next round's updates may be clipped."""
    speed: float
    """An upper bound on the norm of the momentum."""


class State(NamedTuple):
    """All that a model's blob holds. Trainers need only the model."""

    model: Model
    momentum: Tensors
    memory: bytes = b""
    """Sketches of the last rounds' updates and steps."""


def update_size(schema: Schema) -> int:
    return 4 * len(schema.parameters) + byte_size(schema.levels) + byte_size(schema.buffers)


def quantise(schema: Schema, change: Callable[[TensorSpec], Array]) -> Update:
    """`change` gives a flat array that may be overwritten. One that is not finite gets a scale
    that is not, and so is refused when decoded."""
    scales, levels = {}, {}
    with np.errstate(all="ignore"):
        for spec in schema.parameters:
            delta = change(spec)
            scale = np.float32(np.abs(delta).max(initial=0) / LEVELS)
            if 0 < scale < math.inf:
                delta /= scale
                own = np.rint(delta, out=delta).clip(-LEVELS, LEVELS, out=delta).astype("<i2")
            else:
                own = np.zeros(spec.size, "<i2")
            scales[spec.name], levels[spec.name] = float(scale), own.reshape(spec.shape)
    return Update(scales, levels, {})


def difference(schema: Schema, base: Tensors, trained: Tensors) -> Update:
    def change(spec: TensorSpec) -> Array:
        wide = np.float64 if spec.dtype == "float64" else np.float32
        return np.subtract(trained[spec.name].ravel(), base[spec.name].ravel(), dtype=wide)

    return quantise(schema, change)


def encode_update(schema: Schema, base: Tensors, trained: Tensors) -> bytes:
    update = difference(schema, base, trained)
    scales = np.array(list(update.scales.values()), "<f4").tobytes()
    return pack(schema.parameters, update.levels, scales) + pack(schema.buffers, trained)


def decode_update(schema: Schema, base: Tensors, data: bytes) -> Update:
    _expect_size("update", data, update_size(schema))
    scales = np.frombuffer(data, "<f4", len(schema.parameters))
    levels = unpack(schema.levels, data, scales.nbytes)
    for (name, own), scale in zip(levels.items(), scales, strict=True):
        if not 0 <= scale < math.inf:
            raise MalformedError(f"{name} changes by NaN or infinity")
        # A huge scale on tiny levels would cost the other updates their precision in the sum.
        if scale and max(int(own.max(initial=0)), -int(own.min(initial=0))) < LEVELS // 2:
            raise MalformedError(f"{name} does not use the range of its levels")
    buffers = unpack(schema.buffers, data, len(data) - byte_size(schema.buffers))
    check_finite(buffers, base)
    return Update(
        {spec.name: float(scale) for spec, scale in zip(schema.parameters, scales, strict=True)},
        levels,
        buffers,
    )


def model_sizes(schema: Schema) -> dict[str, int]:
    return {
        "model": _BOUNDS.size + byte_size(schema.travelling),
        "momentum": byte_size(schema.momentum),
    }


def encode_model(schema: Schema, state: State) -> dict[str, bytes]:
    model, momentum, memory = state
    return {
        "model": pack(schema.travelling, model.tensors, _BOUNDS.pack(model.ceiling, model.speed)),
        "momentum": pack(schema.parameters, momentum),
    } | ({"memory": memory} if memory else {})


def decode_model(schema: Schema, data: bytes) -> Model:
    _expect_size("model", data, model_sizes(schema)["model"])
    ceiling, speed = _BOUNDS.unpack_from(data)
    if not (0 < ceiling < math.inf and 0 <= speed < math.inf):
        raise MalformedError("the model's step bounds are not finite")
    return Model(unpack(schema.travelling, data, _BOUNDS.size), ceiling, speed)


def decode_momentum(schema: Schema, data: bytes) -> Tensors:
    _expect_size("momentum", data, model_sizes(schema)["momentum"])
    return unpack(schema.momentum, data)


def check_finite(tensors: Tensors, base: Tensors) -> None:
    """A buffer may keep an infinity that the task gave it, as attention masks do."""
    for name, tensor in tensors.items():
        finite = np.isfinite(tensor)
        if not finite.all() and not np.array_equal(
            tensor[~finite].view(np.uint8), base[name][~finite].view(np.uint8)
        ):
            raise MalformedError(f"{name} holds NaN or infinity")


def _expect_size(what: str, data: bytes, size: int) -> None:
    if len(data) != size:
        raise MalformedError(f"the {what} has {len(data)} bytes, but this shape needs {size}")


def _sum_of_squares(levels: Array) -> int:
    flat = levels.reshape(-1)
    chunks = (flat[piece].astype(np.float64) for piece in pieces(flat.size))
    return sum(int(chunk @ chunk) for chunk in chunks)
