"""The workers as actors on a Ray cluster."""

import asyncio
import logging
import math
import socket
from contextlib import suppress
from dataclasses import replace
from typing import Any

import ray
from aiohttp import ClientError
from ray.exceptions import RayError
from yarl import URL

from devnet.options import Options
from devnet.peer_specs import PeerSpecs
from devnet.workers.pool import Hear
from devnet.workers.ray_worker import Call, Pinned, RayWorker, Stored, WorkerSetup
from devnet.workers.worker import Invitation
from fedledger.errors import FedledgerError
from node.chain.client import Client
from node.chain.indexer import Indexer
from node.errors import ConfigError
from node.learning.model.network import Network
from node.learning.tasks.loader import task_files
from node.system.concurrency import race
from p2p.cid import Cid
from p2p.manifest import blocks_of
from p2p.store import BlockStore

CONNECT_SECONDS = CLEAN_UP_SECONDS = 10


class RayPool:
    def __init__(self, options: Options, specs: PeerSpecs, network: Network) -> None:
        self._options, self._specs, self._folder = options, specs, network.task.folder
        self._actors: list[Any] = []
        self._kept: set[Cid] = set()

    def start(self) -> None:
        options, specs = self._options, self._specs
        try:
            if options.ray != "auto":  # Ray itself would keep trying for many minutes.
                head = URL(f"//{str(options.ray).rpartition('://')[2]}")
                if head.port is None:
                    raise ValueError("give HOST:PORT, or auto")
                socket.create_connection((head.host, head.port), CONNECT_SECONDS).close()
            ray.init(options.ray, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, RuntimeError, ValueError) as error:
            raise ConfigError(f"cannot join the Ray cluster at {options.ray}: {error}") from None
        resources = ray.cluster_resources()
        cores, gpus = int(resources.get("CPU", 0)), int(resources.get("GPU", 0))
        device = options.device or ("cuda" if gpus else "cpu")
        on_gpus = device.startswith("cuda")
        wanted = options.workers or (min(gpus, cores) if on_gpus else cores)
        if not 0 < wanted <= cores or (on_gpus and not gpus):
            raise ConfigError(
                f"the Ray cluster has {cores} CPUs and {gpus} GPUs, too few for {wanted or 1} "
                f"workers on {device}; each takes a CPU"
            )
        files = {name: (self._folder / name).read_bytes() for name in task_files(self._folder)}
        there = replace(options, device=device, data=[path.resolve() for path in options.data])
        setup = ray.put(WorkerSetup(there, specs.settings, files, specs.fingerprint(), wanted))
        count = len(specs.spread(wanted))
        share = 1 / math.ceil(count / gpus) if on_gpus else 0
        kind = ray.remote(num_cpus=1, num_gpus=share, scheduling_strategy="SPREAD")(RayWorker)
        self._actors = [kind.remote(setup, index) for index in range(count)]

    async def run(
        self, invitation: Invitation, client: Client, store: BlockStore, hear: Hear
    ) -> None:
        ledger = (await Indexer.start(client, invitation.locator)).ledger
        self._kept = {ledger.charter, *blocks_of(store, ledger.models[0].cid)}
        blocks = ray.put({cid: store.get(cid) for cid in self._kept})

        async def host(actor: Any) -> None:
            await actor.run.remote(invitation, blocks)
            await asyncio.Future()  # Its messages say what went wrong.

        try:
            await race(
                *map(host, self._actors),
                *(self._attend(actor, client, store, hear) for actor in self._actors),
            )
        except RayError as error:
            raise FedledgerError(f"a worker on Ray failed: {error}") from None

    def stop(self) -> None:
        if jobs := [actor.clean_up.remote() for actor in self._actors]:
            ray.wait(jobs, num_returns=len(jobs), timeout=CLEAN_UP_SECONDS)
        self._actors = []
        ray.shutdown()

    async def _attend(self, actor: Any, client: Client, store: BlockStore, hear: Hear) -> None:
        async def forward(call: Call) -> None:
            reply = 502, b""  # The worker then tries again.
            with suppress(OSError, ClientError):
                reply = await client.post(call.body)
            actor.answer.remote(call.number, reply)

        forwarding: set[asyncio.Task[None]] = set()
        while True:
            for message in await actor.collect.remote():
                match message:
                    case Call():
                        forwarding.add(task := asyncio.create_task(forward(message)))
                        task.add_done_callback(forwarding.discard)
                    case Stored(cid, block):
                        if cid not in self._kept:
                            await asyncio.to_thread(store.put, cid, block)
                            self._kept.add(cid)
                    case Pinned(root):
                        await asyncio.to_thread(store.pin, root)
                    case _:
                        hear(message)
