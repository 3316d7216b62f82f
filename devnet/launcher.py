"""Runs a devnet: starts the chain and the workers, acts as the owner, and cleans up."""

import asyncio
import logging
import re
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import uvloop

from devnet import outcome
from devnet.chain.process import ChainProcess
from devnet.founding import extend, found
from devnet.misbehave.backdoor import triggered
from devnet.observer import Observer, Progress
from devnet.options import Options
from devnet.peer_specs import PeerSpecs
from devnet.report import DevnetReport, PeerResult
from devnet.workers.pool import LocalPool, WorkerPool
from devnet.workers.worker import Invitation
from fedledger.errors import FedledgerError
from node import views
from node.chain.client import Client
from node.chain.indexer import Indexer
from node.chain.ledger import Ledger
from node.chain.records import Phase
from node.config.settings import Settings
from node.errors import ConfigError
from node.learning.evaluation import evaluate
from node.learning.model.network import Network
from node.learning.model.threads import use_one_thread
from node.learning.tasks.loader import Task, find_task
from node.learning.training.objective import Objective
from node.lifecycle.founding import Draft
from node.lifecycle.inheritance import Inheritance
from node.storage.blob_store import BlobStore
from node.storage.home import Home
from node.storage.keyring import Keyring
from node.system.concurrency import race
from p2p.files import write_atomic
from p2p.store import BlockStore

LOG = "devnet.log"
WATCH_SECONDS = 0.1
"""No peer waits for the launcher, so it asks the chain less often than they do."""


class Resumption(NamedTuple):
    """Of the run that is in the folder."""

    rounds: int | None
    """In all, if there are to be more."""


class Launcher:
    def __init__(
        self,
        options: Options,
        settings: Settings,
        progress: Progress,
        chain: ChainProcess | None,
        origin: Inheritance | Resumption | None = None,
    ) -> None:
        """Without a `chain`, the options name one."""
        use_one_thread()
        self._options, self._progress, self._chain = options, progress, chain
        self._task = Task(find_task(options.task))
        self._specs = PeerSpecs.assemble(options, self._task, settings)
        self._inheritance = origin if isinstance(origin, Inheritance) else None
        self._resumption = origin if isinstance(origin, Resumption) else None
        seed = options.seed if options.model_seed is None else options.model_seed
        self._network = Network(self._task, seed)
        self._owner = options.key("owner")
        with self._task.running("reading its samples"):
            # The seed is no secret, and with --ipfs the blobs may be public.
            self._blob_key = options.secret(f"blobs {self._specs.fingerprint()}")
        self._observer: Observer | None = None
        self._pool = _pool_type(options)(options, self._specs, self._network)
        use_one_thread()  # Again, for any libraries that the task has loaded.

    def run(
        self,
        finished: Callable[[DevnetReport, str], None],
        listener: socket.socket | None = None,
        keep_serving: bool = False,
    ) -> None:
        """`finished` gets the report and the chain's URL. REST is served on `listener`."""
        home = (Home if self._resumption else Home.create)(self._options.folder)
        try:
            logging.basicConfig(
                filename=home.folder / LOG,
                level=logging.INFO,
                format="%(asctime)s %(processName)s %(levelname)s %(message)s",
                force=True,
            )
            self._pool.start()
            uvloop.run(self._run(home, finished, listener, keep_serving))
        finally:
            self._pool.stop()
            if self._chain:
                self._chain.stop()
            if not (self._resumption or (self._observer and self._observer.results)):
                self._discard(home)

    def _discard(self, home: Home) -> None:
        """So that the same command can be tried again. A log with a warning is kept beside it."""
        log, kept = home.folder / LOG, home.folder.resolve().with_name(f"{home.folder.name}.log")
        with suppress(OSError):
            if re.search(" (WARNING|ERROR) ", log.read_text()) and not kept.exists():
                log.rename(kept)
                self._progress.note(f"The run's folder is removed, and its log is now {kept}")
        home.discard()

    async def _run(
        self,
        home: Home,
        finished: Callable[[DevnetReport, str], None],
        listener: socket.socket | None,
        keep_serving: bool,
    ) -> None:
        options, specs = self._options, self._specs
        store = home.store(options.ipfs)
        accounts = [self._owner.address, *(spec.key.address for spec in specs.peers)]
        url = await self._chain.open(home.chain_path, accounts) if self._chain else str(options.rpc)
        async with Client(url) as client:
            indexer, blobs = await self._begin(home, client, store)
            locator = indexer.locator.amended(rpc=url)
            invitation = Invitation(
                locator, bytes(blobs.keyring), secrets.token_hex(), bool(self._resumption)
            )
            paces = [spec.pace for spec in specs.peers]
            observer = self._observer = Observer(indexer, home, self._progress, paces)

            async def work() -> None:
                ended = indexer.until(lambda: indexer.ledger.phase is Phase.ENDED)
                await race(self._pool.run(invitation, client, store, observer.hear), ended)
                self._pool.stop()
                await asyncio.Future()

            async def rounds() -> None:
                try:
                    await race(
                        observer.watch(),
                        observer.skip_idle_time(),
                        observer.measure(blobs, self._network, specs.test),
                        work(),
                    )
                finally:
                    self._pool.stop()
                final = await blobs.read_model(indexer.ledger.model)
                by_peer = outcome.accuracies(
                    specs, self._network, blobs.charter, home, final.tensors
                )
                report = self._report(indexer.ledger, observer, by_peer)
                if any(spec.behaviour.name == "backdoor" for spec in specs.peers):
                    baited = [triggered(samples) for samples in specs.test]
                    report.backdoor_success = evaluate(Objective(self._network), baited, 256).value
                write_atomic(home.folder / "report.json", report.model_dump_json(indent=2).encode())
                if not indexer.ledger.settled:
                    raise FedledgerError("no round settled; see the run's log")
                finished(report, url)
                if keep_serving:
                    await asyncio.Future()

            loops = [indexer.run(WATCH_SECONDS), rounds(), _serve(indexer, home, store, listener)]
            await race(*loops, *[self._chain.watch()] if self._chain else [])

    async def _begin(
        self, home: Home, client: Client, store: BlockStore
    ) -> tuple[Indexer, BlobStore]:
        options, specs, key = self._options, self._specs, self._blob_key
        if not self._resumption:
            means = (self._network, specs.settings, self._owner, key, self._inheritance)
            draft = Draft.prepare(home, store, *means)
            return await found(options, specs.peers, home, client, draft), draft.blobs
        if Keyring(home.key() or b"").first != key:
            raise ConfigError("the run's data have changed; a new run can start --from it")
        indexer = await Indexer.start(client, home.locator())
        blobs = BlobStore(
            store.get(indexer.ledger.charter), home.updated_key(indexer.ledger), store
        )
        blobs.charter.check_task(self._task.folder)
        blobs.charter.check_rounds(self._resumption.rounds or 0)
        await extend(
            options, specs.peers, indexer, self._resumption.rounds or indexer.ledger.rules["rounds"]
        )
        return indexer, blobs

    def _report(
        self, ledger: Ledger, observer: Observer, by_peer: list[float | None]
    ) -> DevnetReport:
        options = self._options
        return DevnetReport(
            federation=ledger.address,
            token=ledger.token,
            model=str(ledger.model.cid),
            dir=str(options.folder),
            config={
                "task": options.task,
                "data": [str(path) for path in options.data],
                "peers": options.peer_count,
                "partition": None if len(options.data) > 1 else options.partition or "iid",
                "misbehave": options.misbehave,
                "speeds": options.speeds,
                "availability": options.availability,
                "seed": options.seed,
                **self._specs.settings.model_dump(mode="json"),
                "rounds": ledger.rules["rounds"],
            },
            rounds=observer.results,
            peers=[
                PeerResult(**dict(peer), behaviour=str(spec.behaviour), accuracy=accuracy)
                for peer, spec, accuracy in zip(
                    views.peers(ledger), self._specs.peers, by_peer, strict=True
                )
            ],
            fairness=outcome.fairness(ledger, by_peer, self._specs, self._network),
        )


def _pool_type(options: Options) -> Callable[[Options, PeerSpecs, Network], WorkerPool]:
    if options.ray is None:
        return LocalPool
    try:
        from devnet.workers.ray_pool import RayPool
    except ModuleNotFoundError:
        raise ConfigError("--ray needs fedledger's `ray` extra: pip install '.[ray]'") from None
    return RayPool


async def _serve(
    indexer: Indexer, home: Home, store: BlockStore, listener: socket.socket | None
) -> None:
    if listener is not None:
        from node.api.server import serve
        from node.api.state import ServerState

        await serve(ServerState(indexer, home, lambda: store), listener)
    await asyncio.Future()
