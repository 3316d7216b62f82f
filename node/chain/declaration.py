"""A member's own word on its loss and its speed, as two float32s."""

import math
import struct
from typing import NamedTuple, Self

_NUMBER = struct.Struct(">f")
_MOST = 1e38


class Declaration(NamedTuple):
    loss: float
    seconds: float

    def encode(self) -> list[bytes]:
        return [_NUMBER.pack(_bounded(value)) for value in self]

    @classmethod
    def decode(cls, *fields: bytes) -> Self:
        return cls(*(_bounded(*_NUMBER.unpack(field)) for field in fields))


def _bounded(value: float) -> float:
    """Members can declare any bits."""
    return 0.0 if math.isnan(value) else min(max(value, 0.0), _MOST)
