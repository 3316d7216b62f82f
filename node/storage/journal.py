"""What a member has signed for, saved before it signs, so that it can deliver."""

import os
import weakref
from functools import partial
from itertools import chain
from pathlib import Path

import msgspec

from node.chain.records import Round
from p2p.cid import Cid
from p2p.files import atomically, write_atomic
from p2p.manifest import SHARD_BYTES, Blob, Chunks
from p2p.stream import Stream

STATE_FILE = "kept.safetensors"
"""What methods keep between rounds: personal layers, control variates, unsent changes."""

_Saved = tuple[bytes, dict[bytes, bytes]]


class Journal:
    """An update waits here, out of the block store's and the overlay's reach, until submission
    has closed. Salts need no saving: they derive from the member's key."""

    def __init__(self, folder: Path, durable: bool = True) -> None:
        """A devnet does not resume after a power cut, and so need not wait for the disk."""
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder, self._write = folder, partial(write_atomic, durable=durable)
        self._durable = durable
        self.state_file = folder / STATE_FILE

    def save_update(self, round_: Round, blob: Blob) -> None:
        saved = (bytes(blob.root), {bytes(cid): block for cid, block in blob.blocks.items()})
        self._write(self._update_path(round_), msgspec.msgpack.encode(saved))

    def update(self, round_: Round) -> Blob | None:
        path = self._update_path(round_)
        if not path.exists():
            return None
        root, blocks = msgspec.msgpack.decode(path.read_bytes(), type=_Saved)
        return Blob(Cid.from_bytes(root), {Cid.from_bytes(c): b for c, b in blocks.items()})

    def save_scores(self, round_: Round, scores: bytes) -> None:
        self._write(self._scores_path(round_), scores)

    def scores(self, round_: Round) -> bytes | None:
        path = self._scores_path(round_)
        return path.read_bytes() if path.exists() else None

    def save(self, kind: str, name: str, data: bytes) -> None:
        """In place of the last of its kind."""
        self._write(self._folder / kind, msgspec.msgpack.encode([name, data]))

    def load(self, kind: str, name: str) -> bytes | None:
        if not (path := self._folder / kind).exists():
            return None
        saved, data = msgspec.msgpack.decode(path.read_bytes(), type=tuple[str, bytes])
        return data if saved == name else None

    def save_long(self, kind: str, name: str, head: bytes, body: Chunks) -> None:
        """With a body that need not fit into memory."""
        start = msgspec.msgpack.encode([name, head])
        with atomically(self._folder / kind, durable=self._durable) as file:
            file.writelines(chain([len(start).to_bytes(4), start], body))

    def load_long(self, kind: str, name: str) -> tuple[bytes, Stream] | None:
        if not (path := self._folder / kind).exists():
            return None
        descriptor = os.open(path, os.O_RDONLY)
        length = int.from_bytes(os.pread(descriptor, 4, 0))
        body = Stream(
            os.fstat(descriptor).st_size - 4 - length,
            lambda index: os.pread(descriptor, SHARD_BYTES, 4 + length + index * SHARD_BYTES),
        )
        weakref.finalize(body, os.close, descriptor)
        saved, head = msgspec.msgpack.decode(
            os.pread(descriptor, length, 4), type=tuple[str, bytes]
        )
        return (head, body) if saved == name else None

    def prune(self, attempt: int) -> None:
        """The attempts before are kept in case of a reorg."""
        for path in self._folder.glob("[0-9]*-*"):
            if int(path.name.partition("-")[0]) < attempt - 2:
                path.unlink()

    def _update_path(self, round_: Round) -> Path:
        return self._folder / f"{round_.updates.attempt}-{round_.base.cid}.update"

    def _scores_path(self, round_: Round) -> Path:
        return self._folder / f"{round_.attempt}-{round_.updates.hash.hex()}.scores"
