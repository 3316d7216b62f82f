"""The workers as processes on this machine."""

import asyncio
import multiprocessing
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Protocol

import uvloop

from devnet.news import News
from devnet.options import Options
from devnet.peer_specs import PeerSpecs
from devnet.pipes import messages
from devnet.workers.worker import Invitation, Worker
from node.chain.client import Client
from node.learning.model.network import Network
from node.storage.home import Home
from node.system import tuning
from node.system.concurrency import race
from p2p.store import BlockStore

Hear = Callable[[News], None]


class WorkerPool(Protocol):
    def start(self) -> None:
        """Before any thread or event loop exists."""

    async def run(
        self, invitation: Invitation, client: Client, store: BlockStore, hear: Hear
    ) -> None:
        """Until cancelled. Every block that the peers make reaches `store`."""

    def stop(self) -> None: ...


class LocalPool:
    """Forked, the workers share torch and the data."""

    def __init__(self, options: Options, specs: PeerSpecs, network: Network) -> None:
        self._options, self._specs, self._network = options, specs, network
        self._workers: list[tuple[BaseProcess, Connection]] = []

    def start(self) -> None:
        context, options, specs = multiprocessing.get_context("fork"), self._options, self._specs
        usable = getattr(os, "sched_getaffinity", None)
        cores = len(usable(0)) if usable else os.cpu_count()
        tuning.exempt_from_collection()
        for index, peers in enumerate(specs.spread(options.workers or cores or 1)):
            ours, theirs = context.Pipe()
            worker = Worker(options, self._network, peers, specs.peers, theirs.send)
            process = context.Process(target=_main, args=(worker, theirs), name=f"worker-{index}")
            process.start()
            theirs.close()
            self._workers.append((process, ours))

    async def run(
        self, invitation: Invitation, client: Client, store: BlockStore, hear: Hear
    ) -> None:
        await race(*(_attend(pipe, invitation, hear) for _, pipe in self._workers))

    def stop(self) -> None:
        for process, _ in self._workers:
            process.kill()
        for process, _ in self._workers:
            process.join()


async def _attend(pipe: Connection, invitation: Invitation, hear: Hear) -> None:
    with suppress(ConnectionError):  # Listening then says why.
        pipe.send(invitation)
    async for news in messages(pipe, "a worker"):
        hear(news)


def _main(worker: Worker, launcher: Connection) -> None:
    async def host() -> None:
        if parent := multiprocessing.parent_process():
            asyncio.get_running_loop().add_reader(parent.sentinel, os._exit, 1)
        invitation: Invitation = await asyncio.to_thread(launcher.recv)
        home, client = (
            Home(worker.options.folder),
            Client(invitation.locator.require_rpc(), patient=True),
        )
        await worker.run(invitation, client, home.store(worker.options.ipfs), home.folder)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    uvloop.run(host())
    os._exit(1)
