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

from devnet.news import Failed, News
from devnet.options import Options
from devnet.peer_specs import PeerSpecs
from devnet.workers.worker import Invitation, Worker
from fedledger.errors import FedledgerError
from node.chain.client import Client
from node.config.settings import Settings
from node.learning.model.network import Network
from node.learning.model.threads import use_one_thread
from node.learning.tasks.loader import Task
from p2p.cid import Cid
from p2p.store import DiskStore


class WorkerSetup(NamedTuple):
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


Message = News | Call | Stored | Pinned


class _Tunnel(Client):
    def __init__(self, url: str, post: Callable[[Message], None]) -> None:
        super().__init__(url, patient=True)
        self._send, self._numbers = post, itertools.count()
        self.awaited: dict[int, asyncio.Future[tuple[int, bytes]]] = {}

    async def post(self, body: bytes) -> tuple[int, bytes]:
        number = next(self._numbers)
        self.awaited[number] = asyncio.Future()
        self._send(Call(number, body))
        try:
            return await self.awaited[number]
        finally:
            del self.awaited[number]


class _Mirrored(DiskStore):
    def __init__(self, folder: Path, post: Callable[[Message], None]) -> None:
        super().__init__(folder)
        self._send = post

    def put(self, cid: Cid, block: bytes) -> None:
        super().put(cid, block)
        self._send(Stored(cid, block))

    def pin(self, root: Cid) -> None:
        self._send(Pinned(root))


class RayWorker:
    """A Ray actor. Messages keep their order, so a model is stored before it is attested."""

    def __init__(self, setup: WorkerSetup, index: int) -> None:
        self._setup, self._index = setup, index
        self._folder = Path(tempfile.mkdtemp(prefix="fedledger-"))
        self._outbox: asyncio.Queue[Message] = asyncio.Queue()

    async def run(self, invitation: Invitation, blocks: Mapping[Cid, bytes]) -> None:
        from ray.util import get_node_ip_address

        loop, host = asyncio.get_running_loop(), get_node_ip_address()

        def post(message: Message) -> None:
            loop.call_soon_threadsafe(self._outbox.put_nowait, message)

        try:
            worker = replace(self._worker(post), host=host)
        except FedledgerError as error:
            return post(Failed(f"on Ray's node {host}: {error}"))
        pool = _Mirrored(self._folder / "blocks", post)
        for cid, block in blocks.items():
            pool.put(cid, block)
        self._tunnel = _Tunnel(invitation.locator.require_rpc(), post)
        return await worker.run(invitation, self._tunnel, pool, self._folder)

    async def collect(self) -> list[Message]:
        first = await self._outbox.get()
        return [first, *(self._outbox.get_nowait() for _ in range(self._outbox.qsize()))]

    async def answer(self, number: int, reply: tuple[int, bytes]) -> None:
        if (awaited := self._tunnel.awaited.get(number)) and not awaited.done():
            awaited.set_result(reply)

    async def clean_up(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _worker(self, post: Callable[[Message], None]) -> Worker:
        options, settings, files, fingerprint, workers = self._setup
        for name, content in files.items():
            path = self._folder / "task" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        use_one_thread()
        task = Task(self._folder / "task")
        specs = PeerSpecs.assemble(options, task, settings)
        if specs.fingerprint() != fingerprint:
            raise FedledgerError("its data differ from the launcher's; copy them to the same path")
        peers = specs.spread(workers)[self._index]
        return Worker(options, Network(task, options.seed), peers, specs.peers, post)
