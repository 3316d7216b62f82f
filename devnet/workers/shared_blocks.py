"""The peers of one worker each pull, check and open every blob, but its bytes are kept once."""

from collections.abc import Sequence
from typing import override
from weakref import WeakValueDictionary

from node.storage.blob_store import BlobStore
from p2p.cid import Cid
from p2p.errors import BlockMissingError
from p2p.reader import BlobReader, Plain
from p2p.store import BlockStore

_opened: WeakValueDictionary[tuple[Cid, str], Plain] = WeakValueDictionary()


class OwnBlocks:
    """One peer's view of the run's store. The disk holds each block once, but a peer can read
    only what it has itself put there, and so must pull the rest over the overlay."""

    def __init__(self, pool: BlockStore, pooled: set[Cid], invited_with: Sequence[Cid]) -> None:
        self._pool, self._pooled, self._own = pool, pooled, set(invited_with)
        self.is_remote = pool.is_remote

    def put(self, cid: Cid, block: bytes) -> None:
        if cid not in self._pooled:
            self._pool.put(cid, block)
            self._pooled.add(cid)
        self._own.add(cid)

    def get(self, cid: Cid) -> bytes:
        if cid not in self._own:
            raise BlockMissingError(f"this peer has no block {cid}")
        return self._pool.get(cid)

    def pin(self, root: Cid) -> None:
        self._pool.pin(root)


class _SharingReader(BlobReader):
    @override
    async def read(self, part: str) -> Plain:
        return _opened.setdefault((self.root, part), await super().read(part))


class SharedBlobStore(BlobStore):
    reader_type = _SharingReader
