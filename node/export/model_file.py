"""Models as `.safetensors` files: the whole state dict, frozen and tied tensors included."""

import json
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from node.errors import ConfigError
from node.learning.model.schema import Array, DtypeName, Schema, Tensors, TensorSpec, digest
from node.storage.charter import Charter
from p2p.errors import MalformedError

_DTYPES: dict[DtypeName, str] = {
    "float64": "F64",
    "float32": "F32",
    "float16": "F16",
    "bfloat16": "BF16",
    "int64": "I64",
    "int32": "I32",
    "int16": "I16",
    "int8": "I8",
    "uint8": "U8",
    "bool": "BOOL",
}
_NAMES = {code: name for name, code in _DTYPES.items()}


def model_bytes(charter: Charter, tensors: Tensors, metadata: dict[str, str]) -> bytes:
    state = {
        name: np.require(tensors[spec.name], requirements="A")
        for spec in charter.model.tensors
        for name in (spec.name, *spec.aliases)
    }
    data = safetensors.numpy.save(state, metadata | {"format": "pt"})
    # The library writes the metadata in a random order, and one model must be one file.
    length = int.from_bytes(data[:8], "little")
    header = json.dumps(json.loads(data[8 : 8 + length]), sort_keys=True, separators=(",", ":"))
    padded = header.ljust(len(header) + -len(header) % 8).encode()
    return b"".join([len(padded).to_bytes(8, "little"), padded, memoryview(data)[8 + length :]])


def model_digest(path: Path, charter: Charter) -> bytes:
    """The digest that a committee would attest for this file, in whatever order it was saved."""
    tensors = _read(path, charter.model)
    if digest(charter.model.frozen, tensors).hex() != charter.frozen_digest:
        raise MalformedError("its frozen weights are not the task's")
    return digest(charter.model.exchanged, tensors)


def load_model(path: Path, schema: Schema, any_type: bool = False) -> Tensors:
    """With `any_type`, a tensor may have been converted to another."""
    try:
        return _read(path, schema, any_type)
    except MalformedError as error:
        raise ConfigError(f"{path} is not a model of this task: {error}") from None


def _read(path: Path, schema: Schema, any_type: bool = False) -> Tensors:
    try:
        stored = dict(safetensors.deserialize(path.read_bytes()))
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except safetensors.SafetensorError as error:
        raise MalformedError(f"it is not a safetensors file ({error})") from None

    def take(spec: TensorSpec) -> Array:
        # Savers may keep only one name of a tied tensor.
        copies = [stored.pop(name) for name in (spec.name, *spec.aliases) if name in stored]
        if not copies:
            raise MalformedError(f"it lacks the tensor {spec.name}")
        if any(copy != copies[0] for copy in copies):
            raise MalformedError(f"the tensors tied to {spec.name} differ")
        if any_type and copies[0]["dtype"] in _NAMES:
            spec = spec.retyped(_NAMES[copies[0]["dtype"]])
        if (copies[0]["dtype"], tuple(copies[0]["shape"])) != (_DTYPES[spec.dtype], spec.shape):
            raise MalformedError(f"its {spec.name} has another type or shape")
        return np.frombuffer(copies[0]["data"], spec.numpy_dtype).reshape(spec.shape)

    tensors = {spec.name: take(spec) for spec in schema.tensors}
    if stored:
        raise MalformedError(f"it has the extra tensor {next(iter(stored))!r}")
    return tensors
