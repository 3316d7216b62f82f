"""A blob is a public dag-cbor manifest over named parts, each cut into encrypted shards.

Version 1 has AES-SIV and SHA-256. Version 2 has AES-GCM and BLAKE3, which together are several
times as fast. Its nonces are a keyed hash of each shard, so it is deterministic too.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import cbor2
from blake3 import blake3
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, AESSIV

from p2p.cid import BLAKE3, DAG_CBOR, MAX_BLOCK_BYTES, RAW, SHA256, Cid
from p2p.errors import MalformedError
from p2p.store import BlockStore

VERSION = 2
KEY_BYTES = 64
SHARD_BYTES = MAX_BLOCK_BYTES - 16  # The cipher adds a 16-byte tag.
NONCE_BYTES = 12
_LINK_TAG = 42

Header = Mapping[str, str | int | bytes]
Chunks = Iterable[bytes | memoryview]


class PartKey(bytes):
    """In version 2, it opens one part of one blob, and nothing else."""

    @classmethod
    def of(cls, key: bytes, header: Header, part: str) -> Self:
        return cls(blake3(cbor2.dumps([header, part], canonical=True), key=key[:32]).digest())


@dataclass(frozen=True)
class Manifest:
    header: Header
    parts: Mapping[str, Sequence[Cid]]
    nonces: Mapping[str, bytes] | None = None
    """For each part, its shards' one after the other. Version 1 has none."""

    def encode(self) -> bytes:
        parts = {name: list(map(link_to, shards)) for name, shards in self.parts.items()}
        version = {"v": 1} if self.nonces is None else {"v": VERSION, "nonces": self.nonces}
        return cbor2.dumps({"header": self.header, "parts": parts, **version}, canonical=True)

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
            if body["v"] not in (1, VERSION):
                raise MalformedError(f"the manifest is not of version 1 or {VERSION}")
            parts, nonces = body["parts"], body.get("nonces")
            manifest = cls(body["header"], parts, nonces)
            kind = (RAW, SHA256 if nonces is None else BLAKE3)
            if (
                all(type(name) is str for name in (*manifest.header, *parts))
                and all(type(value) in (str, int, bytes) for value in manifest.header.values())
                and all(
                    type(cid) is Cid and (cid.codec, cid.hash) == kind for cid in manifest.shards
                )
                and manifest._has_its_nonces()
                and manifest.encode() == block
            ):
                return manifest
        except cbor2.CBORError, LookupError, TypeError, AttributeError, ValueError:
            pass
        raise MalformedError("the block is not a manifest")

    def _has_its_nonces(self) -> bool:
        due = {name: (bytes, NONCE_BYTES * len(shards)) for name, shards in self.parts.items()}
        given = self.nonces
        return given is None or {name: (type(one), len(one)) for name, one in given.items()} == due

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
        place = _place(self.header, part, index)
        try:
            if self.nonces is None:
                plain = AESSIV(key).decrypt(shard, [place])
            else:
                nonce = self.nonces[part][NONCE_BYTES * index : NONCE_BYTES * (index + 1)]
                own = key if isinstance(key, PartKey) else PartKey.of(key, self.header, part)
                plain = AESGCM(own).decrypt(nonce, shard, place)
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
    key: bytes, header: Header, parts: Mapping[str, Chunks], version: int = VERSION
) -> Iterator[tuple[Cid, bytes]]:
    """The shards, then the manifest. Everyone who seals the same bytes gets the same blocks."""
    listed: dict[str, list[Cid]] = {name: [] for name in parts}
    nonces = dict.fromkeys(parts, b"")
    for name, chunks in parts.items():
        for index, plain in enumerate(_cut(chunks)):
            place = _place(header, name, index)
            if version == 1:
                cid = Cid.of(shard := AESSIV(key).encrypt(plain, [place]))
            else:
                nonce = blake3(place, key=key[32:]).update(plain).digest(NONCE_BYTES)
                shard = AESGCM(PartKey.of(key, header, name)).encrypt(nonce, plain, place)
                cid = Cid.of(shard, RAW, BLAKE3)
                nonces[name] += nonce
            listed[name].append(cid)
            yield cid, shard
    manifest = Manifest(header, listed, None if version == 1 else nonces).encode()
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


def _place(header: Header, part: str, index: int) -> bytes:
    return cbor2.dumps([header, part, index], canonical=True)
