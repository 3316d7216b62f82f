"""Reads a blob's parts: gets their shards, wherever from, and decrypts them."""

from collections.abc import Awaitable, Callable, Sequence

from p2p.cid import Cid
from p2p.manifest import SHARD_BYTES, Manifest
from p2p.store import BlockStore, Take, run_job
from p2p.stream import Stream

type Fetch = Callable[[Cid, Sequence[Cid], Take], Awaitable[None]]
"""Given a blob's root and some of its blocks' CIDs, has those blocks stored and taken."""


class Plain(bytearray):
    """A decrypted part. Unlike a bare bytearray, it can be referred to weakly."""


class BlobReader:
    def __init__(self, store: BlockStore, key: bytes, root: Cid, fetch: Fetch | None) -> None:
        """Without `fetch`, it looks no further than the store."""
        self._store, self._key, self.root, self._fetch = store, key, root, fetch or self._stored
        self._manifest: Manifest | None = None

    async def manifest(self) -> Manifest:
        if self._manifest is None:
            found: dict[int, bytes] = {}
            await self._fetch(self.root, [self.root], found.__setitem__)
            self._manifest = Manifest.decode(found[0])
        return self._manifest

    async def read(self, part: str) -> Plain:
        """Shards come in any order, and only the last can be short."""
        manifest = await self.manifest()
        cids = manifest.parts.get(part, ())
        data = Plain(max(len(cids) - 1, 0) * SHARD_BYTES)

        def take(index: int, shard: bytes) -> None:
            place = slice(index * SHARD_BYTES, (index + 1) * SHARD_BYTES)
            data[place] = manifest.unseal(self._key, part, index, shard)

        await self._fetch(self.root, cids, take)
        return data

    async def stream(self, part: str, readers: int = 1) -> Stream:
        """Every shard is opened once here, so that none turns out to be malformed later."""
        manifest = await self.manifest()
        cids, sizes = manifest.parts[part], list[int]()

        def take(index: int, shard: bytes) -> None:
            sizes.append(len(manifest.unseal(self._key, part, index, shard)))

        def plain_shard(index: int) -> bytes:
            return manifest.unseal(self._key, part, index, self._store.get(cids[index]))

        await self._fetch(self.root, cids, take)
        return Stream(sum(sizes), plain_shard, readers)

    async def _stored(self, root: Cid, cids: Sequence[Cid], take: Take) -> None:
        def read() -> None:
            for index, cid in enumerate(cids):
                take(index, self._store.get(cid))

        await run_job(self._store, len(cids), read)
