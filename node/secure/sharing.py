"""Additive secret sharing of long vectors modulo 2⁶⁴, and inner products of the shares.

A vector is the sum of its masked form and of one mask for each holder. Masks come from seeds, so
only the masked form takes space. Everything is done a piece at a time, and every party must cut
the pieces alike.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, chain
from typing import Any, Protocol

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from node.learning.model.schema import CHUNK, Array

RING = np.dtype("<u8")
DITHER_BITS = 10
DITHER = 1 << DITHER_BITS
SHARES_AT_ONCE = 32
_ZEROS = memoryview(bytes(RING.itemsize * CHUNK))
_TEST_KEY = X25519PrivateKey.generate()


class Vector(Protocol):
    def __getitem__(self, piece: slice, /) -> Array: ...


@dataclass(frozen=True)
class Share:
    """The sum of these seeds' masks and of these vectors."""

    seeds: Sequence[bytes] = ()
    vectors: Sequence[Vector] = ()

    def __getitem__(self, piece: slice) -> Array:
        masks = (_random(seed, piece, RING) for seed in self.seeds)
        terms = chain(masks, (vector[piece] for vector in self.vectors))
        if (total := next(terms, None)) is None:
            return np.zeros(piece.stop - piece.start, RING)
        for count, term in enumerate(terms):
            total = np.add(total, term, out=total if count else None)  # The first is not ours.
        return total


@dataclass(frozen=True)
class Masked:
    """What is left of a vector of integers once the seeds' masks are taken off."""

    vector: Vector
    seeds: Sequence[bytes]

    def __getitem__(self, piece: slice) -> Array:
        return np.asarray(self.vector[piece].view(RING) - Share(self.seeds)[piece])


@dataclass(frozen=True)
class Probe:
    """A public vector over one section, to which dither is added.

    Nobody knows the dither while the sums or the probe can still be chosen. So no change to a sum
    can avoid the probe, and no probe can read a coordinate out of the lowest bits.
    """

    section: slice
    levels: Vector
    """Indexed like the whole vector."""
    dither_seed: bytes

    def __getitem__(self, piece: slice) -> Array:
        dither = _random(self.dither_seed, piece, np.dtype("<i2")) >> (15 - DITHER_BITS)
        return np.asarray(np.add(self.levels[piece], dither, dtype=np.int64).view(RING))


@dataclass(frozen=True)
class SketchProbes:
    """Probes of a sketch of the first section: each entry, under its sign, is added into one of
    `CHUNK` sums. That is linear, so a share is sketched once and not read again for each probe."""

    signs: Array
    probes: Sequence[Probe]


def inner_products(
    shares: Sequence[Vector], probes: Sequence[Probe], of_sketch: SketchProbes | None = None
) -> list[list[int]]:
    """A row for each share."""
    groups = batched(shares, SHARES_AT_ONCE, strict=False)
    return [row for group in groups for row in _products(group, probes, of_sketch).tolist()]


def _products(
    shares: Sequence[Vector], probes: Sequence[Probe], of_sketch: SketchProbes | None = None
) -> Array:
    totals = np.zeros((len(shares), len(probes)), RING)
    sketches = np.zeros((len(shares), min(len(of_sketch.signs), CHUNK) if of_sketch else 0), RING)
    for start, stop in {(probe.section.start, probe.section.stop) for probe in probes}:
        for piece in pieces_in([slice(start, stop)]):
            levels = {n: one[piece] for n, one in enumerate(probes) if one.section.start == start}
            signs = None
            if of_sketch and start == 0:
                signs = of_sketch.signs[piece].astype(np.int64).view(RING)
            for total, sketch, share in zip(totals, sketches, shares, strict=True):
                values = share[piece]
                # On integers, einsum is half as fast again as dot.
                total[[*levels]] += [np.einsum("i,i", values, one) for one in levels.values()]
                if signs is not None:
                    sketch[: len(values)] += values * signs
    return np.hstack([totals, _products([*sketches], of_sketch.probes)]) if of_sketch else totals


def floats_of(vector: Vector, span: slice) -> Array:
    """Its entries there, as the integers nearest to 0."""
    values = np.empty(span.stop - span.start, np.float32)
    for piece in pieces_in([span]):
        values[piece.start - span.start : piece.stop - span.start] = vector[piece].view("<i8")
    return values


def signed_sums(rows: Iterable[Sequence[int]]) -> list[int]:
    """Of each column, modulo 2⁶⁴ and nearest to 0."""
    return [(sum(column) + 2**63) % 2**64 - 2**63 for column in zip(*rows, strict=True)]


def pieces_in(sections: Iterable[slice]) -> Iterator[slice]:
    for section in sections:
        for start in range(section.start, section.stop, CHUNK):
            yield slice(start, min(start + CHUNK, section.stop))


def public_key(secret: bytes) -> bytes:
    return X25519PrivateKey.from_private_bytes(secret).public_key().public_bytes_raw()


def agreed_seed(secret: bytes, public: bytes, purpose: bytes) -> bytes:
    """The same for the holders of both keys. Any key can be copied, so `purpose` names both."""
    other = X25519PublicKey.from_public_bytes(public)
    shared = X25519PrivateKey.from_private_bytes(secret).exchange(other)
    return HKDF(SHA256(), 32, None, purpose).derive(shared)


def is_usable(public: bytes) -> bool:
    """A point of small order gives everyone the same secret, and is refused."""
    try:
        _TEST_KEY.exchange(X25519PublicKey.from_public_bytes(public))
    except ValueError:
        return False
    return True


def _random(seed: bytes, piece: slice, dtype: np.dtype[Any]) -> Array:
    """AES-128 is as strong as the X25519 behind the seed, and a third faster than AES-256."""
    cipher = Cipher(algorithms.AES(seed[:16]), modes.CTR(piece.start.to_bytes(8) + bytes(8)))
    size = dtype.itemsize * (piece.stop - piece.start)
    return np.frombuffer(cipher.encryptor().update(_ZEROS[:size]), dtype)
