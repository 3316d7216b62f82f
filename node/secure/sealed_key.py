"""A model's key, sealed to its buyer. All members get the same bytes, and so can check them."""

import hmac

from node.secure.sharing import agreed_seed, public_key
from p2p.manifest import PartKey

_PURPOSE = b"fedledger sale"


def sealed_to(buyer: bytes, key: PartKey) -> bytes:
    secret = hmac.digest(key, _PURPOSE + buyer, "sha256")
    return public_key(secret) + _xor(key, agreed_seed(secret, buyer, _PURPOSE))


def opened_by(secret: bytes, sealed: bytes) -> PartKey:
    """Only the model itself shows whether it is the right one."""
    return PartKey(_xor(sealed[32:], agreed_seed(secret, sealed[:32], _PURPOSE)))


def _xor(data: bytes, pad: bytes) -> bytes:
    return bytes(one ^ other for one, other in zip(data, pad, strict=True))
