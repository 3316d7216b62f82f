"""A member's node in a real federation, from its invite to the federation's end."""

import asyncio
import logging
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from socket import socket
from typing import Self

from fedledger.errors import FedledgerError
from node.chain.amounts import in_tokens
from node.chain.client import Client
from node.chain.indexer import Indexer
from node.chain.records import VERSION, Phase, Status
from node.errors import ChainError, ConfigError
from node.export.model import keep_for_export
from node.export.personal import write_personal
from node.identity.keys import Key
from node.learning.model.threads import fitting_threads
from node.learning.tasks.loader import find_task
from node.learning.training.learner import Learner
from node.lifecycle.accounts import checked_name
from node.lifecycle.invite import Invite
from node.round.handler import Resources, RoundHandler, Trainer
from node.round.peer import Endpoint, Peer
from node.runtime.benefit import Benefit, compare
from node.runtime.handover import Handover
from node.runtime.preflight import Check, Preflight
from node.runtime.startup import NodeConfig, load_learner, move_in, open_endpoint
from node.runtime.tracker import Tracker
from node.storage.blob_store import BlobStore
from node.storage.home import Home
from node.storage.journal import STATE_FILE, Journal
from node.system.concurrency import Compute, computing_on, race
from node.system.ports import LOOPBACK, listen, url_of
from node.views.proposals import summary_of
from p2p.errors import BlockMissingError
from p2p.files import write_atomic

log = logging.getLogger(__name__)


@dataclass
class Node:
    home: Home
    indexer: Indexer
    blobs: BlobStore
    learner: Learner
    peer: Peer
    tracker: Tracker
    endpoint: Endpoint
    compute: Compute
    api: socket | None
    config: NodeConfig
    _benefit: Benefit | None = None

    @classmethod
    @asynccontextmanager
    async def prepare(
        cls, config: NodeConfig, key: Key, patient: bool = False
    ) -> AsyncIterator[Self]:
        """Everything short of a transaction. If `patient`, wait for an RPC that worked before."""
        invite, folder = Invite.read(Path(config.invite)), find_task(config.task)
        async with AsyncExitStack() as stack:
            endpoint = open_endpoint(config, stack)
            api = (
                None if config.port is None else stack.enter_context(listen(LOOPBACK, config.port))
            )
            home = move_in(config, invite, key, stack)
            locator = home.locator().amended(
                rpc=config.rpc, ipfs=config.ipfs, confirmations=config.confirmations
            )
            store = home.store(locator.ipfs)
            invite.unpack(key, home, store)
            journal = home.journal_path
            known = journal.exists() and locator.rpc == home.locator().rpc
            client = await stack.enter_async_context(
                Client(locator.require_rpc(), patient and known)
            )
            indexer = await Indexer.start(client, locator)
            if not await indexer.is_genuine():
                raise ChainError(
                    f"{locator.address} is not fedledger's contract; do not stake in it"
                )
            if (version := indexer.ledger.version) < VERSION:
                raise ChainError(
                    f"{locator.address} is a contract of version {version}, in which this release "
                    "can audit, export, claim and leave, but not train; run the node with the "
                    "release that created it"
                )
            home.save_locator(locator)  # Only now: a mistyped address must not be remembered.
            if key.address not in indexer.ledger.by_address and not indexer.ledger.rules["isOpen"]:
                await _await_admission(indexer, key)
            blobs = BlobStore(store.get(indexer.ledger.charter), home.key(), store)
            learner = load_learner(config, folder, blobs)
            keep_for_export(home, learner.network)
            home.keep_task(folder, blobs.charter.files)
            stack.enter_context(fitting_threads(blobs.schema))
            compute, trainer = _own_thread(stack), None
            if learner.settings.quorum < 1:
                network = blobs.charter.rebuild(folder, config.device)
                second = Learner(
                    network, learner.settings, learner.local_data, config.mixed_precision
                )
                trainer = Trainer(second, _own_thread(stack))
            resources = Resources(blobs, Journal(journal), learner, compute, trainer=trainer)
            handler = RoundHandler(key, indexer, resources)
            peer, tracker = Peer(handler, endpoint), Tracker(home, handler, compute)
            peer.may_rejoin = config.rejoin
            handler.update_keys()
            status = peer.membership.member.status if peer.membership.is_admitted else None
            if status is Status.REMOVED:
                raise ConfigError(
                    f"the members have removed {key.address}; `leave` frees its stake"
                )
            blobs.keyring.key(indexer.ledger.amendable.rotations)
            if status is Status.LEFT and not peer.may_rejoin:
                raise ConfigError(f"{key.address} has left; give --rejoin to stake again")
            yield cls(home, indexer, blobs, learner, peer, tracker, endpoint, compute, api, config)

    async def check(self) -> list[Check]:
        ledger, (train, holdout, _) = self.indexer.ledger, self.learner.local_data
        address = self.peer.membership.sender.address
        weight = ledger.by_address[address].weight if address in ledger.by_address else 1
        return [
            Check(
                "chain",
                True,
                f"federation {ledger.address} of owner {ledger.owner} on chain {ledger.chain_id}",
            ),
            Check("member", True, f"{address}, weight {weight}"),
            Check("task", True, "its files and model match the hash on the chain"),
            Check("data", True, f"{len(train)} samples to train on, {len(holdout)} held out"),
            *await Preflight(self.peer, self.blobs, self.learner, self.endpoint.url).run(),
        ]

    async def run(self, stop: asyncio.Event) -> Benefit | None:
        """Take part until the end. After `stop`, go on only while something is owed."""
        membership = self.peer.membership
        if not (membership.is_admitted and membership.member.staked):
            for check in await self.check():
                # Neighbours come and go, and the overlay keeps trying them.
                if not check.passed and check.name != "neighbours":
                    raise FedledgerError(check.detail)
        self.indexer.client.patient = True
        await self.indexer.decimals()
        if not membership.is_admitted:
            name = checked_name(self.config.name or membership.sender.address[:10])
            await race(self.indexer.run(), self.peer.enrol(name))
        loops = [self.indexer.run(), self.peer.run(), self.tracker.run(), self._narrate()]
        if self.api is not None:
            from node.api.server import serve
            from node.api.state import ServerState

            site = ServerState(self.indexer, self.home, lambda: self.blobs.store, self.peer)
            log.info("the dashboard is at %s/", url_of(self.api))
            loops.append(serve(site, self.api))
        await race(*loops, self._finish(), self._stop_safely(stop))
        return self._benefit

    async def _finish(self) -> None:
        """Unless the members add rounds meanwhile."""
        indexer, patience = self.indexer, self.blobs.charter.settings.fetch_seconds
        while await self.peer.finished.wait():
            self.home.save_key(bytes(self.blobs.keyring))
            await self.tracker.note()
            if self.peer.membership.member.status is Status.REMOVED:
                return log.warning("the members have removed this one; `leave` frees its stake")
            if indexer.ledger.phase is not Phase.ENDED or not indexer.ledger.model.round:
                return None
            handover = Handover(self.peer, self.blobs.store).run(patience, self.config.stay)
            resumed = indexer.until(lambda: indexer.ledger.phase is not Phase.ENDED)
            await asyncio.gather(self._compare(), race(handover, resumed))
            if indexer.ledger.phase is Phase.ENDED:
                return None
            self.peer.finished.clear()
        return None

    async def _compare(self) -> None:
        ledger = self.indexer.ledger
        first = await self.blobs.read_model(ledger.models[0])
        try:
            final = await self.blobs.read_model(ledger.model)
        except BlockMissingError:
            raise BlockMissingError(
                "the federation has ended, and no running member has its final model; "
                "ask a member that listens to start its node, or use `fedledger export --ipfs`"
            ) from None
        places = (
            self.home.journal_path / STATE_FILE,
            self.home.folder / "personal.safetensors",
        )
        own = write_personal(self.learner.network, self.blobs.charter, final.tensors, *places)
        log.info("training on this member's data alone, to compare")
        benefit = await self.compute(
            lambda: compare(self.learner, first.tensors, own, ledger.model.round)
        )
        write_atomic(self.home.folder / "benefit.json", benefit.model_dump_json(indent=2).encode())
        self._benefit = benefit

    async def _stop_safely(self, stop: asyncio.Event) -> None:
        await stop.wait()
        self.peer.is_stopping, told = True, None
        while cost := self.peer.would_lose:
            if cost != told:
                log.warning("stopping once nothing is owed; stop again to risk %s", told := cost)
            await asyncio.sleep(0.05)

    async def _narrate(self) -> None:
        stage, told = None, len(self.peer.membership.member.history)
        proposed = len(self.indexer.ledger.proposals)
        while True:
            ledger = self.indexer.ledger
            for proposal in ledger.proposals[proposed:]:
                summary, proposed = summary_of(ledger, proposal), proposed + 1
                log.warning("proposal %d is up for `fedledger vote`: %r", proposal.number, summary)
            for number, payout in self.peer.membership.member.history[told:]:
                reward = in_tokens(payout.reward, await self.indexer.decimals())
                facts = {"round": number, "reputation": payout.reputation, "reward": reward}
                log.info("round settled", extra=facts | {"contribution": payout.contribution})
                told += 1
            if stage != (stage := ledger.stage):
                number = ledger.round.number if ledger.attempts else 0
                phase = ledger.phase.label
                self.home.save_key(bytes(self.blobs.keyring))
                log.info("phase opened", extra={"round": number, "phase": phase})
            await self.indexer.next_change()


def _own_thread(stack: AsyncExitStack) -> Compute:
    thread = ThreadPoolExecutor(1)
    stack.callback(thread.shutdown, wait=False, cancel_futures=True)
    return computing_on(thread)


async def _await_admission(indexer: Indexer, key: Key) -> None:
    """The members may still be voting on it, or the chain may not yet have confirmed it."""
    pending = [
        one
        for one in indexer.ledger.proposals
        if key.address in one.amendment[1:3] and one.is_applied is None
        if not one.has_expired(indexer.now())
    ]
    if pending:
        log.warning("waiting until the members have enacted proposal %d", pending[-1].number)
    else:
        await indexer.contract.read("memberOf", key.address)
    await race(indexer.run(), indexer.until(lambda: key.address in indexer.ledger.by_address))
