"""Hosts several peers, each with its own key, socket and blocks.

They share a connection to the chain, a torch module and one thread to compute on.
"""

import asyncio
import logging
import resource
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from devnet.cast import Role
from devnet.misbehave import Behaviour
from devnet.misbehave.cheat import Gang
from devnet.misbehave.crash import CrashError
from devnet.options import Options
from devnet.pace import PacedPeer
from devnet.pooling import OwnBlocks, PooledVault
from node.chain.follower import Follower
from node.chain.records import Phase
from node.chain.rpc import Rpc
from node.concurrency import race
from node.conduct import Conduct, Workshop
from node.errors import BudgetSpentError, RevertedError
from node.home import Locator
from node.journal import Journal
from node.learning.learner import Learner
from node.learning.network import Network
from node.peer import Endpoint, Peer
from node.ports import LOOPBACK, listen, url_of
from p2p.cid import Cid
from p2p.errors import FedledgerError
from p2p.manifest import blocks_of
from p2p.store import BlockStore
from p2p.topology import VISITORS


class Invitation(NamedTuple):
    """All that the launcher tells the peers."""

    locator: Locator
    key: bytes
    password: str


class Absent(NamedTuple):
    address: str
    attempt: int | None = None
    """With `phase`, in which it will not act; None if it is gone for good."""
    phase: Phase | None = None


class Traffic(NamedTuple):
    sent: dict[tuple[str, str], int]


class Failed(NamedTuple):
    message: str


News = Absent | Traffic | Failed
"""For the launcher to show."""


def journal_folder(run: Path, peer: str) -> Path:
    return run / "journals" / peer


@dataclass(frozen=True)
class Worker:
    options: Options
    network: Network
    roles: Sequence[Role]
    everyone: Sequence[Role]
    """So that cheats know their friends."""
    tell: Callable[[News], None]
    host: str = LOOPBACK

    async def run(self, invitation: Invitation, rpc: Rpc, pool: BlockStore, folder: Path) -> None:
        """Returns only after a failure, which it has told."""
        with suppress(ValueError):  # Each peer has some sockets, and 1,024 is a common limit.
            _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        try:
            self.network.move_to(self.options.device or "cpu")
            async with rpc:
                follower = await Follower.start(rpc, invitation.locator)
                peers = self._peers(follower, invitation, pool, folder)
                await race(follower.run(), self._report(follower, peers), *map(self._run, peers))
        except FedledgerError as error:
            self.tell(Failed(str(error)))
        except Exception:
            self.tell(Failed(f"a worker broke down:\n{traceback.format_exc()}"))

    async def _report(self, follower: Follower, peers: Sequence[Peer]) -> None:
        """Once a round, when its updates have crossed the overlay."""
        while True:
            await follower.until(lambda: follower.ledger.phase is Phase.SCORE)
            await follower.until(lambda: follower.ledger.phase is not Phase.SCORE)
            sent = {
                link: size
                for peer in peers
                for link, size in peer.overlay.mesh.traffic.items()
                if link[0] in (peer.membership.sender.address, VISITORS)
            }
            self.tell(Traffic(sent))

    def _peers(
        self, follower: Follower, invitation: Invitation, pool: BlockStore, folder: Path
    ) -> list[Peer]:
        ledger, pooled = follower.ledger, set[Cid]()
        charter, invite = pool.get(ledger.charter), blocks_of(pool, ledger.models[0].cid)
        compute, peers = ThreadPoolExecutor(1), list[Peer]()
        gangs = {role.behaviour: self._gang(role.behaviour) for role in self.roles}
        for role in self.roles:
            vault = PooledVault(charter, invitation.key, OwnBlocks(pool, pooled, invite))
            settings = vault.charter.settings
            journal = Journal(journal_folder(folder, role.name), durable=False)
            learner = Learner(self.network, settings, role.holdings, self.options.mixed_precision)
            workshop = Workshop(
                vault, journal, learner, compute, invitation.password, role.pace.seconds
            )
            means = (role.key, follower, workshop)
            conduct = role.cheat(*means, gangs[role.behaviour]) if role.cheat else Conduct(*means)
            listener = listen(self.host, 0)
            endpoint = Endpoint(url_of(listener, "ws"), listener)
            peers.append(PacedPeer(conduct, endpoint, role.pace, self._walk_out))
        return peers

    def _gang(self, behaviour: Behaviour) -> Gang:
        friends = {role.key.address for role in self.everyone if role.behaviour == behaviour}
        return Gang(behaviour.name, friends, behaviour.strength, self._walk_out)

    def _walk_out(self, address: str, attempt: int, phase: Phase) -> None:
        self.tell(Absent(address, attempt, phase))

    async def _run(self, peer: Peer) -> None:
        member, log = peer.membership.member, logging.getLogger(__name__)
        try:
            await peer.run()
        except CrashError:
            log.warning("%s has crashed, as it was told to", member.name)
        except BudgetSpentError as error:
            log.warning("%s: %s", member.name, error)
        except FedledgerError as error:
            if not (isinstance(error, RevertedError) and error.reason == "Understaked"):
                self.tell(Failed(f"{member.name}: {error}"))
                raise
            log.warning("%s has lost its stake, and stops", member.name)
        self.tell(Absent(member.address))
        await asyncio.Future()
