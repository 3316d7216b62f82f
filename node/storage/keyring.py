"""The federation's key, and the secrets with which members have rotated it since.

Each key derives from the one before and a new secret. So whoever lacks one secret has no later key,
even if another proposal that was made meanwhile gave it a secret.
"""

import hashlib
import secrets
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import batched

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from node.chain.proposals import DIGEST_BYTES, Proposal
from p2p.errors import BlockMissingError
from p2p.manifest import KEY_BYTES

SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
SECRET_BYTES, SEALED_BYTES = 32, 80
_PURPOSE = b"fedledger rotation"


class KeyMissingError(BlockMissingError):
    """The blob is under a key that came after this party's."""


class Keyring:
    def __init__(self, stored: bytes) -> None:
        """The first key, and then the secrets in any order."""
        self.first, self._secrets = stored[:KEY_BYTES], dict[bytes, bytes]()
        self.merge(stored)

    def __bytes__(self) -> bytes:
        return self.first + b"".join(self._secrets.values())

    def merge(self, stored: bytes) -> None:
        for secret in map(bytes, batched(stored[KEY_BYTES:], SECRET_BYTES, strict=False)):
            self._secrets[_digest(secret)] = secret

    def key(self, rotations: Sequence[bytes]) -> bytes:
        key = self.first
        for digest in rotations:
            if digest not in self._secrets:
                raise KeyMissingError(
                    "the federation's key was rotated, and the new one is not at hand; "
                    "ask the owner or a member for a new invite"
                )
            key = HKDF(SHA256(), KEY_BYTES, None, _PURPOSE).derive(key + self._secrets[digest])
        return key

    def open(self, proposals: Iterable[Proposal], private: bytes) -> None:
        """Takes the secrets that were enacted, as far as they are sealed to this private key."""
        for one in proposals:
            is_new = one.is_applied and one.rotation and one.rotation not in self._secrets
            if is_new and (secret := secret_in(one, private)):
                self._secrets[one.rotation] = secret


def new_rotation(public_keys: Iterable[bytes]) -> bytes:
    """A proposal's data."""
    secret, sealed = secrets.token_bytes(SECRET_BYTES), []
    for public in public_keys:
        with suppress(ValueError):  # A member may have published none, or a useless one.
            sealed.append(
                SUITE.encrypt(secret, X25519PublicKey.from_public_bytes(public), _PURPOSE)
            )
    return b"".join([_digest(secret), *sealed])


def secret_in(proposal: Proposal, private: bytes) -> bytes | None:
    own = X25519PrivateKey.from_private_bytes(private)
    for sealed in batched(proposal.data[DIGEST_BYTES:], SEALED_BYTES, strict=False):
        with suppress(InvalidTag, ValueError):
            if _digest(secret := SUITE.decrypt(bytes(sealed), own, _PURPOSE)) == proposal.rotation:
                return secret
    return None


def _digest(secret: bytes) -> bytes:
    return hashlib.sha256(secret).digest()
