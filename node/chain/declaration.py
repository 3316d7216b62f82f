"""A member's own word on its loss and its speed, as two float32s."""

import math
import struct
from typing import NamedTuple, Self

_NUMBERS = struct.Struct(">ff")
_MOST = 1e38


class Declaration(NamedTuple):
    loss: float
    seconds: float

    def encode(self) -> bytes:
        return _NUMBERS.pack(*map(_bounded, self))

    @classmethod
    def decode(cls, data: bytes) -> Self:
        return cls(*map(_bounded, _NUMBERS.unpack(data)))


def _bounded(value: float) -> float:
    """Members can declare any bits."""
    return 0.0 if math.isnan(value) else min(max(value, 0.0), _MOST)
