"""The names, types and shapes of a model's tensors: the header that all its blobs share."""

import hashlib
import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, Literal, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, NonNegativeInt

from p2p.stream import Stream

Array = NDArray[Any]
Tensors = Mapping[str, Array]
Data = bytes | bytearray | Stream
Role = Literal["parameter", "buffer", "frozen"]
DtypeName = Literal[
    "float64", "float32", "float16", "bfloat16", "int64", "int32", "int16", "int8", "uint8", "bool"
]

CHUNK = 1 << 15
"""Elements handled at once: fits the cache, and a chunk's sum of squares stays below 2**53."""


class TensorSpec(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    dtype: DtypeName
    shape: tuple[NonNegativeInt, ...]
    role: Role
    aliases: tuple[str, ...] = ()
    """Other names of a tied tensor."""

    @property
    def numpy_dtype(self) -> np.dtype[Any]:
        return bfloat16() if self.dtype == "bfloat16" else np.dtype(self.dtype)

    @property
    def limits(self) -> np.finfo[Any]:
        if self.dtype != "bfloat16":
            return np.finfo(self.dtype)
        import ml_dtypes

        return ml_dtypes.finfo(self.numpy_dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def retyped(self, dtype: DtypeName) -> TensorSpec:
        return self.model_copy(update={"dtype": dtype})


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    tensors: tuple[TensorSpec, ...]

    @cached_property
    def parameters(self) -> list[TensorSpec]:
        return [spec for spec in self.tensors if spec.role == "parameter"]

    @cached_property
    def buffers(self) -> list[TensorSpec]:
        return [spec for spec in self.tensors if spec.role == "buffer"]

    @cached_property
    def frozen(self) -> list[TensorSpec]:
        return [spec for spec in self.tensors if spec.role == "frozen"]

    @cached_property
    def momentum(self) -> list[TensorSpec]:
        return [spec.retyped("float32") for spec in self.parameters]

    @property
    def exchanged(self) -> list[TensorSpec]:
        return self.parameters + self.buffers


class Lazy(Protocol):
    """A tensor that is not in memory as a whole. Read it as `tensor.ravel()[piece]`."""

    @property
    def size(self) -> int: ...

    def ravel(self) -> Self: ...

    def __getitem__(self, piece: slice) -> Array: ...


Readable = Array | Lazy


@dataclass(frozen=True)
class Streamed:
    stream: Stream
    offset: int
    dtype: np.dtype[Any]
    size: int

    def ravel(self) -> Self:
        return self

    def __getitem__(self, piece: slice) -> Array:
        start, stop = (self.offset + n * self.dtype.itemsize for n in piece.indices(self.size)[:2])
        return np.frombuffer(self.stream[start:stop], self.dtype)


class Joined:
    """Tensors one after the other, each times its scale, as one flat float32 vector."""

    def __init__(self, parts: Iterable[Readable], scales: Iterable[float] | None = None) -> None:
        self._parts = [part.ravel() for part in parts]
        self._scales = [1.0] * len(self._parts) if scales is None else list(scales)
        self._starts = [0, *accumulate(part.size for part in self._parts)]
        self.size = self._starts[-1]

    def ravel(self) -> Self:
        return self

    def __getitem__(self, piece: slice) -> Array:
        start, stop, _ = piece.indices(self.size)
        values = np.empty(stop - start, np.float32)
        for n in range(bisect_right(self._starts, start) - 1, bisect_left(self._starts, stop)):
            first, low = self._starts[n], max(self._starts[n], start)
            own = self._parts[n][low - first : stop - first]
            values[low - start :][: len(own)] = own * np.float32(self._scales[n])
        return values


def bfloat16() -> np.dtype[Any]:
    import ml_dtypes  # It takes most of a second to import.

    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def pieces(size: int) -> Iterator[slice]:
    return (slice(start, min(start + CHUNK, size)) for start in range(0, size, CHUNK))


def pieces_of(tensor: Readable) -> Iterator[Array]:
    flat = tensor.ravel()
    return (flat[piece] for piece in pieces(flat.size))


def byte_size(specs: Iterable[TensorSpec]) -> int:
    return sum(spec.size * spec.numpy_dtype.itemsize for spec in specs)


def chunks(specs: Iterable[TensorSpec], tensors: Mapping[str, Readable]) -> Iterator[memoryview]:
    return (_raw(piece) for spec in specs for piece in pieces_of(tensors[spec.name]))


def pack(specs: Iterable[TensorSpec], tensors: Tensors) -> bytes:
    return b"".join(chunks(specs, tensors))


def unpack(specs: Sequence[TensorSpec], data: bytes | bytearray, at: int = 0) -> dict[str, Array]:
    """Views of `data`, whose length the caller has checked."""
    return {
        spec.name: np.frombuffer(data, spec.numpy_dtype, spec.size, offset).reshape(spec.shape)
        for spec, offset in _offsets(specs, at)
    }


def unpack_lazily(specs: Sequence[TensorSpec], data: Data, at: int = 0) -> Mapping[str, Readable]:
    if not isinstance(data, Stream):
        return unpack(specs, data, at)
    return {
        s.name: Streamed(data, offset, s.numpy_dtype, s.size) for s, offset in _offsets(specs, at)
    }


def _offsets(specs: Sequence[TensorSpec], at: int) -> Iterator[tuple[TensorSpec, int]]:
    for spec in specs:
        yield spec, at
        at += spec.size * spec.numpy_dtype.itemsize


def digest(specs: Iterable[TensorSpec], tensors: Tensors) -> bytes:
    hasher = hashlib.sha256()
    for spec in specs:
        hasher.update(_raw(tensors[spec.name]))
    return hasher.digest()


def _raw(array: Array) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
