"""A quick secure sum, for members who need many in a row (after Bonawitz et al., 2017).

Each pair of members agrees a mask, which one adds and the other subtracts. A vector stays secret
unless all the other members collude. Nothing is opened of it, so nothing checks it either.
"""

import hmac
from collections.abc import Mapping
from itertools import count

import numpy as np
from blake3 import blake3
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from node.learning.model.schema import Array, pieces
from node.secure.sharing import RING, Masked, Share, agreed_seed
from p2p.wire import MAX_LETTER_BYTES

FRAGMENT_BYTES = MAX_LETTER_BYTES - 200


class PairwiseSums:
    """One member's side. Masks and keys depend on all earlier sums, so that they do not cancel if
    members were told different ones."""

    def __init__(self, me: int, secret: bytes, keys: Mapping[int, bytes], purpose: bytes) -> None:
        self._me = me
        self._seeds = {
            other: agreed_seed(secret, key, purpose + repr(sorted([me, other])).encode())
            for other, key in keys.items()
            if other != me
        }
        self._history = blake3(repr(sorted(keys.items())).encode())

    def masked(self, vector: Array) -> bytes:
        added = [self._key(other, "mask") for other in self._seeds if other > self._me]
        taken = [self._key(other, "mask") for other in self._seeds if other < self._me]
        masked = Masked(Share(added, [vector.view(RING)]), taken)
        return b"".join(masked[piece].data for piece in pieces(len(vector)))

    def note(self, total: bytes) -> None:
        self._history.update(total)

    def seal(self, receiver: int, data: bytes) -> list[bytes]:
        """In fragments that each fit into a message."""
        cipher = AESGCM(self._key(receiver, f"to {receiver}"))
        return [
            cipher.encrypt(index.to_bytes(12), data[start : start + FRAGMENT_BYTES], None)
            for index, start in zip(count(), range(0, len(data), FRAGMENT_BYTES))
        ]

    def open(self, sender: int, index: int, fragment: bytes) -> bytes | None:
        """None unless that member sealed it for this sum."""
        try:
            cipher = AESGCM(self._key(sender, f"to {self._me}"))
            return cipher.decrypt(index.to_bytes(12), fragment, None)
        except InvalidTag:
            return None

    def _key(self, other: int, purpose: str) -> bytes:
        return hmac.digest(self._seeds[other], self._history.digest() + purpose.encode(), "sha256")


def total_of(masked: list[bytes]) -> bytes:
    return bytes(np.add.reduce([np.frombuffer(one, RING) for one in masked]).data)
