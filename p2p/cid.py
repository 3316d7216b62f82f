"""The two kinds of IPFS content identifier in use: CIDv1 over SHA-256, raw or dag-cbor."""

import base64
import hashlib
from typing import NamedTuple, Self

from p2p.errors import MalformedError

RAW = 0x55
DAG_CBOR = 0x71
CID_BYTES = 36
MAX_BLOCK_BYTES = 1 << 20


class Cid(NamedTuple):
    codec: int
    digest: bytes

    @classmethod
    def of(cls, block: bytes, codec: int = RAW) -> Self:
        return cls(codec, hashlib.sha256(block).digest())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        if len(data) != CID_BYTES or data[:4] not in (b"\x01\x55\x12\x20", b"\x01\x71\x12\x20"):
            raise MalformedError("not a SHA-256 CIDv1 of a raw or dag-cbor block")
        return cls(data[1], data[4:])

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            if not text.startswith(("b", "B")):
                raise ValueError(text)
            return cls.from_bytes(base64.b32decode(text[1:] + "======", casefold=True))
        except ValueError, MalformedError:
            raise MalformedError(f"{text[:80]!r} is not a CID like bafy…") from None

    def matches(self, block: bytes) -> bool:
        return hashlib.sha256(block).digest() == self.digest

    def __bytes__(self) -> bytes:
        return bytes((1, self.codec, 0x12, 0x20)) + self.digest

    def __str__(self) -> str:
        return "b" + base64.b32encode(bytes(self)).decode().rstrip("=").lower()
