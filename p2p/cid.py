"""The IPFS content identifiers in use: CIDv1, raw or dag-cbor, over SHA-256 or BLAKE3."""

import base64
import hashlib
from typing import NamedTuple, Self

from blake3 import blake3

from p2p.errors import MalformedError

RAW = 0x55
DAG_CBOR = 0x71
SHA256 = 0x12
BLAKE3 = 0x1E
CID_BYTES = 36
MAX_BLOCK_BYTES = 1 << 20
_KINDS = ((RAW, SHA256), (DAG_CBOR, SHA256), (RAW, BLAKE3))
_PREFIXES = {bytes((1, codec, hash, 32)) for codec, hash in _KINDS}


class Cid(NamedTuple):
    codec: int
    digest: bytes
    hash: int = SHA256

    @classmethod
    def of(cls, block: bytes, codec: int = RAW, hash: int = SHA256) -> Self:
        return cls(codec, (blake3 if hash == BLAKE3 else hashlib.sha256)(block).digest(), hash)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        if len(data) != CID_BYTES or data[:4] not in _PREFIXES:
            raise MalformedError("not a SHA-256 or BLAKE3 CIDv1 of a raw or dag-cbor block")
        return cls(data[1], data[4:], data[2])

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            if not text.startswith(("b", "B")):
                raise ValueError(text)
            return cls.from_bytes(base64.b32decode(text[1:] + "======", casefold=True))
        except ValueError, MalformedError:
            raise MalformedError(f"{text[:80]!r} is not a CID like bafy…") from None

    def matches(self, block: bytes) -> bool:
        return self.of(block, self.codec, self.hash) == self

    def __bytes__(self) -> bytes:
        return bytes((1, self.codec, self.hash, 32)) + self.digest

    def __str__(self) -> str:
        return "b" + base64.b32encode(bytes(self)).decode().rstrip("=").lower()
