"""Counts and sums that members add up unweighted, and of which nothing else is opened.

They give the federation's evaluation of the base model, and its classes' shares. Any author can
falsify them unseen, so they move no pay.
"""

import math
import struct
from typing import NamedTuple, Self

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from node.learning.formulas import Family
from node.learning.model.schema import Array

MOST = 1 << 16
"""Numbers for the metrics, and as many classes."""
NO_EVALUATION = bytes(32)
_FRACTION = 2.0**40
_LIMIT = 2.0**52
_EVALUATION = struct.Struct(">BxHI5f4x")
_FAMILIES = {int(family): family for family in Family}


class Shape(NamedTuple):
    """Public, and the same for every honest author."""

    family: int = 0
    """0 if there is no evaluation."""
    figures: int = 0
    classes: int = 0

    @property
    def numbers(self) -> int:
        return 3 + self.figures + self.classes if any(self) else 0

    @property
    def words(self) -> int:
        return 2 * self.numbers


class Totals(NamedTuple):
    shape: Shape
    values: Array
    """1, the hold-out's size, its summed loss, the metrics' rows and the classes' shares."""

    @classmethod
    def of(cls, family: int, samples: int, loss: float, figures: Array, shares: Array) -> Self:
        if len(figures) > MOST:
            family, figures = Family.LOSS_ONLY, figures[:0]
        shares = shares[: len(shares) * (len(shares) <= MOST)]
        shape = Shape(int(family), len(figures), len(shares))
        values = np.concatenate([[1, samples, loss], figures, shares])[: shape.numbers]
        return cls(shape, values)

    @classmethod
    def from_words(cls, shape: Shape, words: Array) -> Self:
        wholes, fractions = words.view("<i8").reshape(2, -1)
        return cls(shape, wholes + fractions / _FRACTION)

    def words(self, shape: Shape, weight: float) -> Array:
        """Each number's whole part, and then its fraction. Only the classes are weighted."""
        if shape != self.shape:
            return np.zeros(shape.words, np.int64)
        values = np.nan_to_num(self.values).clip(-_LIMIT, _LIMIT)
        values[len(values) - shape.classes :] *= weight
        wholes = np.floor(values)
        return np.concatenate([wholes, (values - wholes) * _FRACTION]).astype(np.int64)

    @property
    def class_shares(self) -> tuple[float, ...]:
        shares = self.values[len(self.values) - self.shape.classes :].clip(0, 1)
        total = math.fsum(shares)
        return tuple((shares / total).astype(np.float32).tolist()) if total else ()

    def evaluation(self) -> bytes:
        """For the chain. Totals that no honest members can have give none."""
        if (family := _FAMILIES.get(self.shape.family)) is None:
            return NO_EVALUATION
        (members, samples, loss), figures, _ = np.split(self.values, [3, 3 + self.shape.figures])
        try:
            values = [loss / max(samples, 1), *family.compute(family.rows_of(figures))]
            known = [value if math.isfinite(value) else math.nan for value in values]
            return _EVALUATION.pack(
                family, int(members), int(samples), *known, *[0] * (5 - len(known))
            )
        except ValueError, TypeError, IndexError, OverflowError, struct.error:
            return NO_EVALUATION


class Evaluation(NamedTuple):
    members: int
    samples: int
    loss: float | None
    metrics: dict[str, float | None]

    @classmethod
    def decode(cls, word: bytes) -> Self | None:
        code, members, samples, *values = _EVALUATION.unpack(word)
        if code not in _FAMILIES:
            return None
        loss, *rest = (float(f"{one:.6g}") if math.isfinite(one) else None for one in values)
        return cls(members, samples, loss, dict(zip(_FAMILIES[code].names, rest, strict=False)))


def masked_word(key: bytes, model: bytes, word: bytes) -> bytes:
    """Encrypts or decrypts the evaluation in the outcome that has this `model`."""
    if word == NO_EVALUATION:
        return word
    own = HKDF(SHA256(), 32, None, b"fedledger evaluation" + model).derive(key)
    return Cipher(algorithms.AES(own), modes.CTR(bytes(16))).encryptor().update(word)
