"""A member's watermark: that 256 secret projections of the model's parameters are all positive.

They follow from the member's signature of the charter. Nobody else can make it, and anyone can
check it.
"""

import hashlib
import math

import numpy as np

from node.errors import ConfigError
from node.learning.model.schema import Array

BITS = 256
NEEDED = 200
"""An unmarked model has so many with a chance below 10⁻¹⁹."""
MIN_PARAMETERS, CARRIERS = 1 << 13, 1 << 18
MARGIN = 0.5
"""Of the parameters' root mean square."""


def statement(charter: bytes) -> bytes:
    return b"fedledger watermark" + charter


class Watermark:
    """Each of the first parameters is added, under a random sign, into one projection."""

    def __init__(self, proof: bytes, parameters: int) -> None:
        if parameters < MIN_PARAMETERS:
            raise ConfigError(f"a watermark needs a model of at least {MIN_PARAMETERS} parameters")
        self._size = min(parameters, CARRIERS)
        stream = np.frombuffer(hashlib.shake_128(proof).digest(2 * self._size), np.uint8)
        self._bits, signs = stream.reshape(2, -1)
        lengths = np.sqrt(np.bincount(self._bits, minlength=BITS))
        self._entries = np.where(signs & 1, 1, -1) / lengths[self._bits]

    def projections(self, parameters: Array) -> Array:
        return np.bincount(self._bits, self._entries * parameters[: self._size], BITS)

    def step(self, parameters: Array) -> Array:
        """The shortest that brings every projection up to the margin."""
        carriers = parameters[: self._size]
        margin = MARGIN * math.sqrt(float(np.mean(carriers * carriers)))
        lack = np.maximum(margin - self.projections(parameters), 0)
        return np.pad(lack[self._bits] * self._entries, (0, len(parameters) - self._size))
