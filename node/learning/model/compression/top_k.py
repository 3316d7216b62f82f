"""A share of the changes, the largest, with error feedback (Stich et al., 2018)."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import numpy as np

from node.errors import ConfigError
from node.learning.model.compression import Change, Layout
from node.learning.model.schema import Array, Data, Readable, Schema
from p2p.errors import MalformedError


@dataclass(frozen=True)
class Sparse:
    """One tensor's levels, made dense a piece at a time."""

    places: Array
    levels: Array
    size: int

    def ravel(self) -> Self:
        return self

    def __getitem__(self, piece: slice) -> Array:
        start, stop, _ = piece.indices(self.size)
        inside, dense = (
            slice(*self.places.searchsorted([start, stop])),
            np.zeros(stop - start, "<i2"),
        )
        dense[self.places[inside] - start] = self.levels[inside]
        return dense


@dataclass
class TopK:
    """The levels in 8 bits, then their places in the Elias–Fano code, which has a fixed size."""

    share: float
    peak: int = 127
    lossy: bool = True

    def size(self, schema: Schema) -> int:
        count, low, high = self._bits(schema)
        return count + -(-(count * low + high) // 8)

    def thin(self, schema: Schema, change: Change) -> Change:
        flat = np.concatenate([change(spec) for spec in schema.parameters])
        flat[np.abs(flat).argpartition(-self.count(schema))[: -self.count(schema)]] = 0
        starts = dict(zip(schema.parameters, _starts(schema), strict=False))
        return lambda spec: flat[starts[spec] :][: spec.size]

    def write(self, schema: Schema, levels: Mapping[str, Readable]) -> Iterator[memoryview]:
        flat = np.concatenate([own.ravel()[:] for own in levels.values()])
        places = np.sort((flat == 0).argsort(kind="stable")[: self.count(schema)])
        yield memoryview(self.pack(schema, places, flat[places]))

    def read(self, schema: Schema, data: Data, at: int) -> Mapping[str, Readable]:
        starts = _starts(schema)
        places, levels = self.unpack(schema, bytes(data[at : at + self.size(schema)]))
        if places[-1] >= starts[-1] or (np.diff(places) <= 0).any():
            raise MalformedError("the update's places do not ascend within the model")
        ends = places.searchsorted(starts)
        return {
            spec.name: Sparse(places[first:last] - start, levels[first:last], spec.size)
            for spec, start, first, last in zip(
                schema.parameters, starts, ends, ends[1:], strict=False
            )
        }

    def pack(self, schema: Schema, places: Array, levels: Array) -> bytes:
        count, low, high = self._bits(schema)
        bits = np.zeros(count * low + high, np.uint8)
        for plane in range(low):
            bits[plane * count :][:count] = places >> plane & 1
        bits[count * low + (places >> low) + np.arange(count)] = 1
        return levels.astype(np.int8).tobytes() + np.packbits(bits).tobytes()

    def unpack(self, schema: Schema, data: bytes) -> tuple[Array, Array]:
        count, low, _ = self._bits(schema)
        bits = np.unpackbits(np.frombuffer(data, np.uint8, offset=count))
        if len(ones := np.flatnonzero(bits[count * low :])) != count:
            raise MalformedError(f"the update has {len(ones)} places for {count} levels")
        places = (ones - np.arange(count)) << low
        for plane in range(low):
            places |= bits[plane * count :][:count].astype(np.int64) << plane
        return places, np.frombuffer(data, np.int8, count)

    def _bits(self, schema: Schema) -> tuple[int, int, int]:
        """The number of places, the low bits of each, and the bits of all their high parts."""
        count, parameters = self.count(schema), _starts(schema)[-1]
        low = (parameters // count).bit_length() - 1
        return count, low, count + (parameters >> low)

    def count(self, schema: Schema) -> int:
        if (parameters := _starts(schema)[-1]) > 2**32:
            raise ConfigError("top-k takes models of at most 2³² parameters")
        return math.ceil(self.share * parameters)


def _starts(schema: Schema) -> list[int]:
    return [0, *accumulate(spec.size for spec in schema.parameters)]


def top_k(share: float) -> Layout:
    return TopK(share)
