"""A blob is a public dag-cbor manifest over named parts, each cut into encrypted shards."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import cbor2
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from p2p.cid import DAG_CBOR, MAX_BLOCK_BYTES, RAW, Cid
from p2p.errors import MalformedError
from p2p.store import BlockStore

VERSION = 1
KEY_BYTES = 64
SHARD_BYTES = MAX_BLOCK_BYTES - 16  # AES-SIV adds a 16-byte tag.
_LINK_TAG = 42

Header = Mapping[str, str | int | bytes]
Chunks = Iterable[bytes | memoryview]


@dataclass(frozen=True)
class Manifest:
    header: Header
    parts: Mapping[str, Sequence[Cid]]

    def encode(self) -> bytes:
        parts = {name: list(map(link_to, shards)) for name, shards in self.parts.items()}
        return cbor2.dumps({"v": VERSION, "header": self.header, "parts": parts}, canonical=True)

    @classmethod
    def decode(cls, block: bytes) -> Self:
        """Accept only the exact bytes that `encode` writes, so that one blob has one CID."""
        try:
            body = cbor2.loads(
                block,
                max_depth=4,
                strict_hashable_types=True,
                # Decoding other tags, such as fractions and patterns, can take minutes.
                semantic_decoders=defaultdict(lambda: _refuse_tag, {_LINK_TAG: _link}),
            )
            if body["v"] != VERSION:
                raise MalformedError(f"the manifest is not of version {VERSION}")
            parts = body["parts"]
            manifest = cls(body["header"], parts)
            if (
                all(type(name) is str for name in (*manifest.header, *parts))
                and all(type(value) in (str, int, bytes) for value in manifest.header.values())
                and all(type(cid) is Cid and cid.codec == RAW for cid in manifest.shards)
                and manifest.encode() == block
            ):
                return manifest
        except cbor2.CBORError, LookupError, TypeError, AttributeError, ValueError:
            pass
        raise MalformedError("the block is not a manifest")

    @property
    def shards(self) -> list[Cid]:
        return [cid for shards in self.parts.values() for cid in shards]

    def expect(
        self, header: Header, sizes: Mapping[str, int], optional: Mapping[str, int] | None = None
    ) -> None:
        """Refuse, before any shard is pulled, a manifest that is not the expected blob.

        The `optional` parts may be absent, or of any size up to the one given.
        """
        for field in sorted({*header, *self.header}):
            if self.header.get(field) != header.get(field):
                raise MalformedError(f"the manifest names the wrong {field[:40]!r}")
        counts = {name: len(shards) for name, shards in self.parts.items()}
        for name, most in (optional or {}).items():
            if counts.get(name, 0) <= -(-most // SHARD_BYTES):
                counts.pop(name, None)
        if counts != {name: -(-size // SHARD_BYTES) for name, size in sizes.items()}:
            raise MalformedError("the manifest's shards do not fit the model's shape")

    def unseal(self, key: bytes, part: str, index: int, shard: bytes) -> bytes:
        try:
            plain = AESSIV(key).decrypt(shard, _place(self.header, part, index))
        except InvalidTag:
            raise MalformedError("a shard does not open with the federation's key") from None
        if len(plain) != SHARD_BYTES and index < len(self.parts[part]) - 1:
            raise MalformedError("a shard that is not the last is not full")
        return plain


@dataclass(frozen=True)
class Blob:
    root: Cid
    blocks: Mapping[Cid, bytes]


def blocks_of(store: BlockStore, root: Cid) -> list[Cid]:
    return [root, *Manifest.decode(store.get(root)).shards]


def seal(key: bytes, header: Header, parts: Mapping[str, Chunks]) -> Blob:
    blocks = dict(sealed_blocks(key, header, parts))
    return Blob(next(reversed(blocks)), blocks)


def sealed_blocks(
    key: bytes, header: Header, parts: Mapping[str, Chunks]
) -> Iterator[tuple[Cid, bytes]]:
    """The shards, then the manifest. Everyone who seals the same bytes gets the same blocks."""
    cipher = AESSIV(key)
    listed: dict[str, list[Cid]] = {name: [] for name in parts}
    for name, chunks in parts.items():
        for index, plain in enumerate(_cut(chunks)):
            shard = cipher.encrypt(plain, _place(header, name, index))
            listed[name].append(Cid.of(shard))
            yield listed[name][-1], shard
    manifest = Manifest(header, listed).encode()
    yield Cid.of(manifest, DAG_CBOR), manifest


def _cut(chunks: Chunks) -> Iterator[bytes]:
    held: list[memoryview] = []
    room = SHARD_BYTES
    for chunk in chunks:
        rest = memoryview(chunk)
        while len(rest) >= room:
            yield b"".join([*held, rest[:room]])
            held, rest, room = [], rest[room:], SHARD_BYTES
        held.append(rest)
        room -= len(rest)
    if room < SHARD_BYTES:
        yield b"".join(held)


def link_to(cid: Cid) -> cbor2.CBORTag:
    return cbor2.CBORTag(_LINK_TAG, b"\0" + bytes(cid))


def _link(value: bytes, *_: object) -> Cid:
    return Cid.from_bytes(bytes(memoryview(value)[1:]))


def _refuse_tag(*_: object) -> None:
    raise ValueError("a tag that is no link")


def _place(header: Header, part: str, index: int) -> list[bytes]:
    return [cbor2.dumps([header, part, index], canonical=True)]
