"""A member's node in a real federation, from its invite to the federation's end."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from socket import socket
from typing import Self

import filelock
from yarl import URL

from node.benefit import Benefit, compare
from node.chain.follower import Follower
from node.chain.ledger import Phase, Status
from node.chain.rpc import Rpc
from node.concurrency import at_most, race
from node.duties import owes_reveal
from node.errors import ChainError, ConfigError, RevertedError
from node.home import Home
from node.invite import Invite
from node.journal import Journal
from node.keys import Key
from node.learning.data import Holdings, Samples, load_shared
from node.learning.learner import Learner
from node.learning.task import find_task
from node.peer import Endpoint, Peer, Workshop
from node.ports import LOOPBACK, listen, url_of
from node.preflight import Check, Preflight
from node.vault import Vault
from p2p.errors import BlockMissingError, FedledgerError
from p2p.files import write_atomic
from p2p.mesh import overlay_url

log = logging.getLogger(__name__)

_WITHDRAWN = "withdrawn"
"""Marks a node that took its stake back only because it was stopped before round 1."""


@dataclass(frozen=True, kw_only=True)
class NodeConfig:
    """The options of `fedledger node`."""

    invite: str | Path
    task: str | Path
    dir: str | Path
    data: str | Path | None = None
    holdout: str | Path | None = None
    rpc: str | None = None
    ipfs: str | None = None
    confirmations: int | None = None
    listen: str | None = None
    url: str | None = None
    tls_cert: str | Path | None = None
    tls_key: str | Path | None = None
    port: int | None = None
    device: str = "cpu"
    mixed_precision: bool = False
    rejoin: bool = False


@dataclass
class Node:
    home: Home
    follower: Follower
    vault: Vault
    learner: Learner
    peer: Peer
    endpoint: Endpoint
    compute: ThreadPoolExecutor
    api: socket | None

    @classmethod
    @asynccontextmanager
    async def prepare(
        cls, config: NodeConfig, key: Key, patient: bool = False
    ) -> AsyncIterator[Self]:
        """Everything short of a transaction. If `patient`, wait for an RPC that worked before."""
        invite, folder = Invite.read(Path(config.invite)), find_task(config.task)
        async with AsyncExitStack() as stack:
            endpoint = _endpoint(config, stack)
            api = (
                None if config.port is None else stack.enter_context(listen(LOOPBACK, config.port))
            )
            home = _move_in(config, invite, key, stack)
            locator = home.locator().amended(
                rpc=config.rpc, ipfs=config.ipfs, confirmations=config.confirmations
            )
            store = home.store(locator.ipfs)
            invite.unpack(key, home, store)
            journal = home.folder / "journal"
            known = journal.exists() and locator.rpc == home.locator().rpc
            rpc = await stack.enter_async_context(Rpc(locator.require_rpc(), patient and known))
            follower = await Follower.start(rpc, locator)
            if not await follower.is_genuine():
                raise ChainError(
                    f"{locator.address} is not fedledger's contract; do not stake in it"
                )
            home.save_locator(locator)  # Only now: a mistyped address must not be remembered.
            if key.address not in follower.ledger.by_address and locator.confirmations:
                await _await_admission(follower, key)
            vault = Vault(store.get(follower.ledger.charter), home.key(), store)
            learner = _learner(config, folder, vault)
            learner.network.save_frozen(home.frozen_path)
            compute = ThreadPoolExecutor(1)
            stack.callback(compute.shutdown, wait=False, cancel_futures=True)
            workshop = Workshop(vault, Journal(journal), learner, compute)
            peer = Peer(key, follower, workshop, endpoint)
            peer.may_rejoin = config.rejoin or (home.folder / _WITHDRAWN).exists()
            if peer.membership.member.status is Status.LEFT and not peer.may_rejoin:
                raise ConfigError(f"{key.address} has left; give --rejoin to stake again")
            yield cls(home, follower, vault, learner, peer, endpoint, compute, api)

    async def check(self) -> list[Check]:
        ledger, (train, holdout, _) = self.follower.ledger, self.learner.holdings
        member = self.peer.membership.member
        return [
            Check(
                "chain",
                True,
                f"federation {ledger.address} of owner {ledger.owner} on chain {ledger.chain_id}",
            ),
            Check("member", True, f"{member.address}, weight {member.weight}"),
            Check("task", True, "its files and model match the hash on the chain"),
            Check("data", True, f"{len(train)} samples to train on, {len(holdout)} held out"),
            *await Preflight(self.peer, self.vault, self.learner, self.endpoint.url).run(),
        ]

    async def run(self, stop: asyncio.Event) -> Benefit | None:
        """Take part until the end. After `stop`, go on only while a reveal is owed."""
        if not self.peer.membership.member.staked:
            for check in await self.check():
                # Neighbours come and go, and the overlay keeps trying them.
                if not check.passed and check.name != "neighbours":
                    raise FedledgerError(check.detail)
        self.follower.rpc.patient = True
        loops = [self.follower.run(), self.peer.run(), self._narrate()]
        if self.api is not None:
            from node.api.app import create_app, serve

            loops.append(serve(create_app(self.follower, self.peer), self.api))
        await race(*loops, self._finish(), self._stop_safely(stop))
        ledger = self.follower.ledger
        if stop.is_set() or ledger.phase is not Phase.ENDED or not ledger.model.round:
            return None
        first = await self.vault.read_model(self.vault.stored, ledger.models[0])
        try:
            final = await self.vault.read_model(self.vault.stored, ledger.model)
        except BlockMissingError:
            raise BlockMissingError(
                "the federation has ended, and no running member has its final model; "
                "ask one to export it, or use `fedledger export --ipfs`"
            ) from None
        log.info("training on this member's data alone, to compare")
        job = self.compute.submit(
            compare, self.learner, first.tensors, final.tensors, ledger.model.round
        )
        benefit = await asyncio.wrap_future(job)
        write_atomic(self.home.folder / "benefit.json", benefit.model_dump_json(indent=2).encode())
        return benefit

    async def _finish(self) -> None:
        """Keep serving for a while, until the neighbours have the final model too."""
        await self.peer.finished.wait()
        ledger, gossip = self.follower.ledger, self.peer.overlay.gossip

        async def spread() -> None:
            expected = gossip.plan.neighbours(self.peer.membership.member.address)
            while True:
                await asyncio.sleep(0.2)
                if expected | gossip.neighbours <= {*gossip.holders(str(ledger.model.cid))}:
                    return

        if ledger.phase is Phase.ENDED and ledger.model.round:
            await at_most(self.vault.charter.settings.fetch_seconds, spread())

    async def _stop_safely(self, stop: asyncio.Event) -> None:
        await stop.wait()
        membership = self.peer.membership
        log.warning("stopping once nothing is left to reveal; stop again to risk the stake")
        while True:
            if self.follower.ledger.phase is Phase.SETUP and membership.member.staked:
                # A founder that is away when the last one joins would be slashed for its seed.
                (self.home.folder / _WITHDRAWN).touch()
                with suppress(RevertedError):
                    await membership.act("leaveFederation")
            elif not (membership.acting or owes_reveal(self.follower.ledger, membership.member)):
                return
            await asyncio.sleep(0.05)

    async def _narrate(self) -> None:
        stage, told = None, len(self.peer.membership.member.history)
        while True:
            ledger = self.follower.ledger
            if ledger.attempts and self.peer.membership.member.staked:
                (self.home.folder / _WITHDRAWN).unlink(missing_ok=True)
            for number, payout in self.peer.membership.member.history[told:]:
                facts = {"round": number, "reputation": payout.reputation, "reward": payout.reward}
                log.info("round settled", extra=facts | {"debt": payout.debt})
                told += 1
            if stage != (stage := (ledger.attempt, ledger.phase)):
                number = ledger.round.number if ledger.attempts else 0
                phase = ledger.phase.name.lower()
                log.info("phase opened", extra={"round": number, "phase": phase})
            await self.follower.next_change()


def _endpoint(config: NodeConfig, stack: AsyncExitStack) -> Endpoint:
    if config.listen is None:
        if config.url or config.tls_cert:
            raise ConfigError("--url and --tls-cert need --listen HOST:PORT")
        return Endpoint()
    try:
        address = URL(f"//{config.listen}")
        host, port = address.host, address.port
        if not host or port is None:
            raise ValueError(config.listen)
    except ValueError:
        raise ConfigError("--listen takes HOST:PORT, like 0.0.0.0:7000") from None
    if host in ("0.0.0.0", "::") and not config.url:
        raise ConfigError(f"with --listen {config.listen}, give the address to dial as --url")
    tls = None
    if config.tls_cert:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            tls.load_cert_chain(config.tls_cert, config.tls_key)
        except OSError as error:
            raise ConfigError(f"cannot use --tls-cert and --tls-key: {error}") from None
    listener = stack.enter_context(listen(host, port, "--listen"))
    url = config.url or url_of(listener, "wss" if tls else "ws")
    overlay_url(url)
    return Endpoint(url, listener, tls)


def _move_in(config: NodeConfig, invite: Invite, key: Key, stack: AsyncExitStack) -> Home:
    invite.check_recipient(key)
    home, invited = Home(Path(config.dir)), invite.locator
    if not home.exists:
        if not (home.folder / "blocks").is_dir():  # As a node killed right here leaves it.
            Home.create(home.folder)
        home.save_locator(invited)
    if (home.locator().chain_id, home.locator().address) != (invited.chain_id, invited.address):
        raise ConfigError(f"{home.folder} holds another federation; name a new --dir")
    try:
        stack.enter_context(filelock.FileLock(home.folder / "node.lock", timeout=0))
    except filelock.Timeout:
        raise ConfigError(f"another node is running in {home.folder}") from None
    return home


async def _await_admission(follower: Follower, key: Key) -> None:
    """Admitted a moment ago, the member is at the chain's head but not yet confirmed."""
    await follower.contract.read("memberOf", key.address)
    await race(follower.run(), follower.until(lambda: key.address in follower.ledger.by_address))


def _learner(config: NodeConfig, folder: Path, vault: Vault) -> Learner:
    network, settings = vault.charter.rebuild(folder, config.device), vault.charter.settings
    path = None if config.data is None else Path(config.data)
    samples, shared = Samples.load(network.task, "load_data", path), load_shared(network.task, path)
    if config.holdout is None:
        holdings = Holdings.of(samples, shared, settings)
    else:
        holdings = Holdings(
            samples, Samples.load(network.task, "load_data", Path(config.holdout)), shared
        )
    return Learner(network, settings, holdings, config.mixed_precision)
