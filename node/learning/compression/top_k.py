"""A share of the changes, the largest, with error feedback (Stich et al., 2018)."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import numpy as np

from node.errors import ConfigError
from node.learning.compression import Change, Layout
from node.learning.schema import Array, Data, Readable, Schema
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
    share: float
    peak: int = 32767
    lossy: bool = True

    def size(self, schema: Schema) -> int:
        return 6 * self._count(schema)

    def thin(self, schema: Schema, change: Change) -> Change:
        flat = np.concatenate([change(spec) for spec in schema.parameters])
        flat[np.abs(flat).argpartition(-self._count(schema))[: -self._count(schema)]] = 0
        starts = dict(zip(schema.parameters, _starts(schema), strict=False))
        return lambda spec: flat[starts[spec] :][: spec.size]

    def write(self, schema: Schema, levels: Mapping[str, Readable]) -> Iterator[memoryview]:
        flat = np.concatenate([own.ravel()[:] for own in levels.values()])
        places = np.sort((flat == 0).argsort(kind="stable")[: self._count(schema)])
        yield memoryview(places.astype("<u4").tobytes() + flat[places].tobytes())

    def read(self, schema: Schema, data: Data, at: int) -> Mapping[str, Readable]:
        count, starts = self._count(schema), _starts(schema)
        listed = data[at : at + 6 * count]
        places = np.frombuffer(listed, "<u4", count).astype(np.int64)
        levels = np.frombuffer(listed, "<i2", count, 4 * count)
        if places[-1] >= starts[-1] or (np.diff(places) <= 0).any():
            raise MalformedError("the update's places do not ascend within the model")
        ends = places.searchsorted(starts)
        return {
            spec.name: Sparse(places[first:last] - start, levels[first:last], spec.size)
            for spec, start, first, last in zip(
                schema.parameters, starts, ends, ends[1:], strict=False
            )
        }

    def _count(self, schema: Schema) -> int:
        if (parameters := _starts(schema)[-1]) > 2**32:
            raise ConfigError("top-k takes models of at most 2³² parameters")
        return math.ceil(self.share * parameters)


def _starts(schema: Schema) -> list[int]:
    return [0, *accumulate(spec.size for spec in schema.parameters)]


def top_k(strength: float) -> Layout:
    return TopK(strength)
