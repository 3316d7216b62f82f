"""The block store's interface, and its on-disk form."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from p2p.cid import Cid
from p2p.errors import BlockAlteredError, BlockMissingError, StoreError
from p2p.files import write_atomic

Take = Callable[[int, bytes], None]
"""Gets each block of a list, with its place there, in any order and on any thread."""


class BlockStore(Protocol):
    is_remote: bool

    def put(self, cid: Cid, block: bytes) -> None: ...

    def get(self, cid: Cid) -> bytes:
        """Return the checked block, or raise BlockMissingError or BlockAlteredError."""

    def pin(self, root: Cid) -> None:
        """Keep a block, and all that it links to, through garbage collection."""


async def run_job[T](store: BlockStore, blocks: int, job: Callable[[], T]) -> T:
    """On a thread, unless it is about a few local blocks: the hand-over would cost as much."""
    if store.is_remote or blocks > 4:
        return await asyncio.to_thread(job)
    await asyncio.sleep(0)
    return job()


def checked(cid: Cid, block: bytes) -> bytes:
    if not cid.matches(block):
        raise BlockAlteredError(f"block {cid} was altered: its bytes do not hash to its CID")
    return block


class DiskStore:
    """One file a block, named by its CID. Nothing is ever collected."""

    is_remote = False

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, cid: Cid) -> Path:
        name = str(cid)
        return self.folder / name[-3:-1] / name

    def put(self, cid: Cid, block: bytes) -> None:
        path = self.path(cid)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # A block torn by a power cut fails its hash and is pulled again.
            write_atomic(path, block, durable=False)
        except OSError as error:
            raise StoreError(f"cannot store a block in {self.folder}: {error.strerror}") from error

    def get(self, cid: Cid) -> bytes:
        try:
            return checked(cid, self.path(cid).read_bytes())
        except FileNotFoundError:
            raise BlockMissingError(f"block {cid} is not in {self.folder}") from None
        except OSError as error:
            raise StoreError(f"cannot read block {cid}: {error.strerror}") from error

    def pin(self, root: Cid) -> None:
        pass
