"""The names, types and shapes of a model's tensors: the header that all its blobs share."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, NonNegativeInt

Array = NDArray[Any]
Tensors = Mapping[str, Array]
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
        return np.dtype(ml_dtypes.bfloat16 if self.dtype == "bfloat16" else self.dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def retyped(self, dtype: DtypeName) -> "TensorSpec":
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
    def levels(self) -> list[TensorSpec]:
        """The parameters as an update carries them."""
        return [spec.retyped("int16") for spec in self.parameters]

    @cached_property
    def momentum(self) -> list[TensorSpec]:
        return [spec.retyped("float32") for spec in self.parameters]

    @property
    def travelling(self) -> list[TensorSpec]:
        return self.parameters + self.buffers


def pieces(size: int) -> Iterator[slice]:
    return (slice(start, min(start + CHUNK, size)) for start in range(0, size, CHUNK))


def byte_size(specs: Iterable[TensorSpec]) -> int:
    return sum(spec.size * spec.numpy_dtype.itemsize for spec in specs)


def pack(specs: Iterable[TensorSpec], tensors: Tensors, prefix: bytes = b"") -> bytes:
    return b"".join([prefix, *(_raw(tensors[spec.name]) for spec in specs)])


def unpack(specs: Sequence[TensorSpec], data: bytes, offset: int = 0) -> dict[str, Array]:
    """Read-only views of `data`, whose length the caller has checked."""
    tensors = {}
    for spec in specs:
        flat = np.frombuffer(data, spec.numpy_dtype, spec.size, offset)
        tensors[spec.name] = flat.reshape(spec.shape)
        offset += flat.nbytes
    return tensors


def digest(specs: Iterable[TensorSpec], tensors: Tensors) -> bytes:
    hasher = hashlib.sha256()
    for spec in specs:
        hasher.update(_raw(tensors[spec.name]))
    return hasher.digest()


def _raw(array: Array) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
