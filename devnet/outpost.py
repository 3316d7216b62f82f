"""A worker on a node of a Ray cluster.

Its calls to the chain and the blocks that it stores go to the launcher through Ray, so the chain
stays on the launcher's loopback. Only the peers' own listeners face the cluster's network.
"""

import asyncio
import itertools
import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from devnet.cast import Cast
from devnet.options import Options
from devnet.worker import Failed, Invitation, News, Worker
from node.chain.rpc import Rpc
from node.learning.network import Network
from node.learning.task import Task
from node.learning.threads import use_one_thread
from node.settings import Settings
from p2p.cid import Cid
from p2p.errors import FedledgerError
from p2p.store import DiskStore


class Posting(NamedTuple):
    """What a worker needs to load the task and the data on its own node."""

    options: Options
    settings: Settings
    files: Mapping[str, bytes]
    fingerprint: str
    workers: int


class Call(NamedTuple):
    number: int
    body: bytes


class Stored(NamedTuple):
    cid: Cid
    block: bytes


class Pinned(NamedTuple):
    root: Cid


Mail = News | Call | Stored | Pinned


class _Tunnel(Rpc):
    def __init__(self, url: str, post: Callable[[Mail], None]) -> None:
        super().__init__(url, patient=True)
        self._mail, self._numbers = post, itertools.count()
        self.awaited: dict[int, asyncio.Future[tuple[int, bytes]]] = {}

    async def exchange(self, body: bytes) -> tuple[int, bytes]:
        number = next(self._numbers)
        self.awaited[number] = asyncio.Future()
        self._mail(Call(number, body))
        try:
            return await self.awaited[number]
        finally:
            del self.awaited[number]


class _Mirrored(DiskStore):
    def __init__(self, folder: Path, post: Callable[[Mail], None]) -> None:
        super().__init__(folder)
        self._mail = post

    def put(self, cid: Cid, block: bytes) -> None:
        super().put(cid, block)
        self._mail(Stored(cid, block))

    def pin(self, root: Cid) -> None:
        self._mail(Pinned(root))


class Outpost:
    """A Ray actor. Mail keeps its order, so a model reaches the launcher before it is attested."""

    def __init__(self, posting: Posting, index: int) -> None:
        self._posting, self._index = posting, index
        self._folder = Path(tempfile.mkdtemp(prefix="fedledger-"))
        self._outbox: asyncio.Queue[Mail] = asyncio.Queue()

    async def run(self, invitation: Invitation, blocks: Mapping[Cid, bytes]) -> None:
        from ray.util import get_node_ip_address

        loop, host = asyncio.get_running_loop(), get_node_ip_address()

        def post(mail: Mail) -> None:
            loop.call_soon_threadsafe(self._outbox.put_nowait, mail)

        try:
            worker = replace(self._worker(post), host=host)
        except FedledgerError as error:
            return post(Failed(f"on Ray's node {host}: {error}"))
        pool = _Mirrored(self._folder / "blocks", post)
        for cid, block in blocks.items():
            pool.put(cid, block)
        self._tunnel = _Tunnel(invitation.locator.require_rpc(), post)
        return await worker.run(invitation, self._tunnel, pool, self._folder)

    async def collect(self) -> list[Mail]:
        first = await self._outbox.get()
        return [first, *(self._outbox.get_nowait() for _ in range(self._outbox.qsize()))]

    async def answer(self, number: int, reply: tuple[int, bytes]) -> None:
        if (awaited := self._tunnel.awaited.get(number)) and not awaited.done():
            awaited.set_result(reply)

    async def clean_up(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _worker(self, post: Callable[[Mail], None]) -> Worker:
        options, settings, files, fingerprint, workers = self._posting
        for name, content in files.items():
            path = self._folder / "task" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        use_one_thread()
        task = Task(self._folder / "task")
        cast = Cast.assemble(options, task, settings)
        if cast.fingerprint() != fingerprint:
            raise FedledgerError("its data differ from the launcher's; copy them to the same path")
        roles = cast.spread(workers)[self._index]
        return Worker(options, Network(task, options.seed), roles, cast.roles, post)
