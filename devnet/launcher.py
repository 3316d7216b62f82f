"""Runs a devnet: starts the chain and the workers, acts as the owner, and cleans up."""

import asyncio
import logging
import secrets
import socket
from collections.abc import Callable

import uvloop

from devnet import outcome
from devnet.cast import Cast
from devnet.chain.process import ChainProcess
from devnet.crew import Crew, LocalCrew
from devnet.misbehave.backdoor import triggered
from devnet.observer import Observer, Progress
from devnet.options import Options
from devnet.report import DevnetReport, PeerResult
from devnet.worker import Invitation
from node.accounts import fund_budget
from node.api import views
from node.chain.follower import Follower
from node.chain.ledger import Ledger
from node.chain.records import Phase
from node.chain.rpc import Rpc
from node.chain.sender import Sender
from node.concurrency import race
from node.errors import ConfigError
from node.founding import Draft
from node.home import Home
from node.learning.network import Network
from node.learning.objective import Objective
from node.learning.task import Task, find_task
from node.learning.threads import use_one_thread
from node.settings import Settings
from p2p.errors import FedledgerError
from p2p.files import write_atomic
from p2p.store import BlockStore

GAS_MONEY = 5 * 10**18
WATCH_SECONDS = 0.1
"""No peer waits for the launcher, so it asks the chain less often than they do."""


class Launcher:
    def __init__(
        self, options: Options, settings: Settings, progress: Progress, chain: ChainProcess | None
    ) -> None:
        """Without a `chain`, the options name one."""
        use_one_thread()
        self._options, self._progress, self._chain = options, progress, chain
        self._task = Task(find_task(options.task))
        self._cast = Cast.assemble(options, self._task, settings)
        self._network = Network(self._task, options.seed)
        self._owner = options.key("owner")
        with self._task.running("reading its samples"):
            # The seed is no secret, and with --ipfs the blobs may be public.
            self._blob_key = options.secret(f"blobs {self._cast.fingerprint()}")
        self._observer: Observer | None = None
        self._crew = _crew_type(options)(options, self._cast, self._network)
        use_one_thread()  # Again, for any libraries that the task has loaded.

    def run(
        self,
        finished: Callable[[DevnetReport, str], None],
        listener: socket.socket | None = None,
        keep_serving: bool = False,
    ) -> None:
        """`finished` gets the report and the chain's URL. REST is served on `listener`."""
        home = Home.create(self._options.folder)
        try:
            logging.basicConfig(
                filename=home.folder / "devnet.log",
                level=logging.INFO,
                format="%(asctime)s %(processName)s %(levelname)s %(message)s",
                force=True,
            )
            self._crew.start()
            uvloop.run(self._conduct(home, finished, listener, keep_serving))
        finally:
            self._crew.stop()
            if self._chain:
                self._chain.stop()
            if not (self._observer and self._observer.results):
                home.discard()

    async def _conduct(
        self,
        home: Home,
        finished: Callable[[DevnetReport, str], None],
        listener: socket.socket | None,
        keep_serving: bool,
    ) -> None:
        options, cast = self._options, self._cast
        store = home.store(options.ipfs)
        draft = Draft.prepare(home, store, self._network, cast.settings, self._blob_key)
        accounts = [self._owner.address, *(role.key.address for role in cast.roles)]
        url = await self._chain.open(home.chain_path, accounts) if self._chain else str(options.rpc)
        async with Rpc(url) as rpc:
            if options.rpc:
                await _fund(rpc, accounts)
            follower = await self._found(home, rpc, draft)
            locator = follower.locator.amended(rpc=url)
            invitation = Invitation(locator, self._blob_key, secrets.token_hex())
            paces = [role.pace for role in cast.roles]
            observer = self._observer = Observer(follower, home, self._progress, paces)

            async def work() -> None:
                ended = follower.until(lambda: follower.ledger.phase is Phase.ENDED)
                await race(self._crew.run(invitation, rpc, store, observer.hear), ended)
                self._crew.stop()
                await asyncio.Future()

            async def rounds() -> None:
                try:
                    await race(
                        observer.watch(),
                        observer.skip_idle_time(),
                        observer.measure(draft.vault, self._network, cast.test),
                        work(),
                    )
                finally:
                    self._crew.stop()
                final = await draft.vault.read_model(draft.vault.stored, follower.ledger.model)
                by_peer = outcome.accuracies(
                    cast, self._network, draft.vault.charter, home, final.tensors
                )
                report = self._report(follower.ledger, observer, by_peer)
                if any(role.behaviour.name == "backdoor" for role in cast.roles):
                    baited = [triggered(samples) for samples in cast.test]
                    report.backdoor_success = Objective(self._network).evaluate(baited, 256)[1]
                write_atomic(home.folder / "report.json", report.model_dump_json(indent=2).encode())
                _check_learnt(follower.ledger, home)
                finished(report, url)
                if keep_serving:
                    await asyncio.Future()

            loops = [follower.run(WATCH_SECONDS), rounds(), _serve(follower, home, store, listener)]
            await race(*loops, *[self._chain.watch()] if self._chain else [])

    async def _found(self, home: Home, rpc: Rpc, draft: Draft) -> Follower:
        owner, options = Sender(rpc, self._owner), self._options
        follower = await Follower.start(rpc, await draft.deploy(owner, None))
        await fund_budget(follower, owner)
        federation, token, stake = follower.contract, follower.token, follower.ledger.rules["stake"]
        keys = home.folder / "keys"
        self._owner.save(keys / "owner.json", "")
        for role in self._cast.roles:
            role.key.save(keys / f"{role.name}.json", "")
            address = role.key.address
            await federation.write(owner, "admit", address, role.weight, role.name, gas=300_000)
            await token.write(owner, "transfer", address, stake, gas=100_000)
        home.save_locator(follower.locator.amended(rpc=options.rpc, ipfs=options.ipfs))
        await follower.sync()
        return follower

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
                **self._cast.settings.model_dump(mode="json"),
            },
            rounds=observer.results,
            peers=[
                PeerResult(**dict(peer), behaviour=str(role.behaviour), accuracy=accuracy)
                for peer, role, accuracy in zip(
                    views.peers(ledger), self._cast.roles, by_peer, strict=True
                )
            ],
            fairness=outcome.fairness(ledger, by_peer, self._cast, self._network),
        )


async def _fund(rpc: Rpc, accounts: list[str]) -> None:
    unlocked = await rpc("eth_accounts") if rpc.is_development else []
    if not unlocked:
        raise ConfigError(
            f"{rpc.name} (chain {rpc.chain_id}) is not a development chain on this machine with "
            "an unlocked account, such as anvil; the devnet's keys are public, so it uses no other"
        )
    for account in accounts:
        transfer = {"from": unlocked[0], "to": account, "value": hex(GAS_MONEY)}
        last = await rpc("eth_sendTransaction", transfer)
    while not await rpc("eth_getTransactionReceipt", last):
        await asyncio.sleep(0.05)


def _crew_type(options: Options) -> Callable[[Options, Cast, Network], Crew]:
    if options.ray is None:
        return LocalCrew
    try:
        from devnet.cluster import RayCrew
    except ModuleNotFoundError:
        raise ConfigError("--ray needs fedledger's `ray` extra: pip install '.[ray]'") from None
    return RayCrew


async def _serve(
    follower: Follower, home: Home, store: BlockStore, listener: socket.socket | None
) -> None:
    if listener is not None:
        from node.api.app import serve
        from node.api.site import Site

        await serve(Site(follower, home, lambda: store), listener)
    await asyncio.Future()


def _check_learnt(ledger: Ledger, home: Home) -> None:
    verdicts = [verdict for round_ in ledger.settled for verdict in round_.verdicts]
    if not any(verdict.accepted for verdict in verdicts):
        helpless = any(verdict.valid for verdict in verdicts)
        cause = "none lowered the validation loss" if helpless else "none was finite and on time"
        raise FedledgerError(
            f"no update was accepted in any round: {cause}. Try a lower learning_rate, and check "
            f"the data for NaN; {home.folder / 'devnet.log'} has the details"
        )
