"""Every parameter's change, in 16 bits."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from node.learning.model.compression import Change, Layout
from node.learning.model.schema import (
    Data,
    DtypeName,
    Readable,
    Schema,
    TensorSpec,
    byte_size,
    chunks,
    unpack_lazily,
)


@dataclass
class Dense:
    dtype: DtypeName
    peak: int
    lossy: bool = False

    def size(self, schema: Schema) -> int:
        return byte_size(self._specs(schema))

    def thin(self, schema: Schema, change: Change) -> Change:
        return change

    def write(self, schema: Schema, levels: Mapping[str, Readable]) -> Iterator[memoryview]:
        narrow = {
            name: own.ravel()[:].astype(self.dtype, copy=False) for name, own in levels.items()
        }
        return chunks(schema.parameters, narrow)

    def read(self, schema: Schema, data: Data, at: int) -> Mapping[str, Readable]:
        return unpack_lazily(self._specs(schema), data, at)

    def _specs(self, schema: Schema) -> list[TensorSpec]:
        return [spec.retyped(self.dtype) for spec in schema.parameters]


def int16() -> Layout:
    return Dense("int16", 32767)
