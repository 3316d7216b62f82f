"""Hosts several peers, each with its own key, socket and blocks.

They share a connection to the chain, the memory for the model's weights, and a thread.
"""

import asyncio
import logging
import resource
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from devnet.misbehave import Behaviour
from devnet.misbehave.cheat import Coalition
from devnet.misbehave.crash import CrashError
from devnet.news import Absent, Failed, News, Slow, Traffic
from devnet.options import Options
from devnet.pace import PacedPeer
from devnet.peer_specs import PeerSpec
from devnet.workers.shared_blocks import OwnBlocks, SharedBlobStore
from devnet.workers.shared_indexer import SharedIndexer
from fedledger.errors import FedledgerError
from node.chain.client import Client
from node.chain.indexer import Indexer
from node.chain.locator import Locator
from node.chain.records import Phase
from node.errors import BudgetSpentError, RevertedError
from node.learning.model.network import Network
from node.learning.training.learner import Learner
from node.round.handler import Resources, RoundHandler
from node.round.peer import Endpoint, Peer
from node.storage.journal import Journal
from node.system.concurrency import race
from node.system.ports import LOOPBACK, listen, url_of
from p2p.cid import Cid
from p2p.manifest import blocks_of
from p2p.store import BlockStore
from p2p.topology import VISITORS

SLOW_SECONDS = 20


class Invitation(NamedTuple):
    """All that the launcher tells the peers."""

    locator: Locator
    key: bytes
    password: str
    is_resumed: bool = False
    """Who had which block is then no longer known, so each peer has them all."""


def journal_folder(run: Path, peer: str) -> Path:
    return run / "journals" / peer


@dataclass(frozen=True)
class Worker:
    options: Options
    network: Network
    specs: Sequence[PeerSpec]
    everyone: Sequence[PeerSpec]
    """So that cheats know their friends."""
    tell: Callable[[News], None]
    host: str = LOOPBACK

    async def run(
        self, invitation: Invitation, client: Client, pool: BlockStore, folder: Path
    ) -> None:
        """Returns only after a failure, which it has told."""
        with suppress(ValueError):  # Each peer has some sockets, and 1,024 is a common limit.
            _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        try:
            self.network.move_to(self.options.device or "cpu")
            async with client:
                indexer = await SharedIndexer.start(client, invitation.locator)
                peers = self._peers(indexer, invitation, pool, folder)
                loops = (indexer.run(), self._report(indexer, peers), self._watch(indexer))
                await race(*loops, *map(self._run, peers))
        except (FedledgerError, OSError) as error:
            self.tell(Failed(str(error)))
        except Exception:
            self.tell(Failed(f"a worker broke down:\n{traceback.format_exc()}"))

    async def _report(self, indexer: Indexer, peers: Sequence[Peer]) -> None:
        """Once a round, when its updates have crossed the overlay."""
        while True:
            await indexer.until(lambda: indexer.ledger.phase is Phase.SCORE)
            await indexer.until(lambda: indexer.ledger.phase is not Phase.SCORE)
            sent = {
                link: size
                for peer in peers
                for link, size in peer.overlay.mesh.traffic.items()
                if link[0] in (peer.membership.sender.address, VISITORS)
            }
            self.tell(Traffic(sent))

    async def _watch(self, indexer: SharedIndexer) -> None:
        """Names the line of the task that a long computation is in, ever more rarely."""
        seconds = SLOW_SECONDS
        while True:
            await asyncio.sleep(1)
            if stack := indexer.long_job(seconds):
                folder = str(self.network.task.folder)
                frame = next((f for f in stack[::-1] if f.filename.startswith(folder)), stack[-1])
                place = f"{frame.name}() at {frame.filename}, line {frame.lineno}"
                self.tell(
                    Slow(message := f"a peer has been computing for {seconds} s, now in {place}")
                )
                logging.getLogger(__name__).warning("%s", message)
                seconds *= 3

    def _peers(
        self, indexer: SharedIndexer, invitation: Invitation, pool: BlockStore, folder: Path
    ) -> list[Peer]:
        ledger, pooled = indexer.ledger, set[Cid]()
        charter, invite = pool.get(ledger.charter), blocks_of(pool, ledger.models[0].cid)
        peers, paces = list[Peer](), [spec.pace for spec in self.everyone]
        coalitions = {spec.behaviour: self._coalition(spec.behaviour) for spec in self.specs}
        for spec in self.specs:
            own = pool if invitation.is_resumed else OwnBlocks(pool, pooled, invite)
            blobs = SharedBlobStore(charter, invitation.key, own)
            settings = blobs.charter.settings
            journal = Journal(journal_folder(folder, spec.name), durable=False)
            network = Network(spec.task, self.network.seed)
            network.share_weights(self.network)
            learner = Learner(network, settings, spec.local_data, self.options.mixed_precision)
            resources = Resources(
                blobs, journal, learner, indexer.compute, invitation.password, spec.pace.seconds
            )
            means = (spec.key, indexer, resources)
            handler = (
                spec.cheat(*means, coalitions[spec.behaviour])
                if spec.cheat
                else RoundHandler(*means)
            )
            listener = listen(self.host, 0)
            endpoint = Endpoint(url_of(listener, "ws"), listener)
            peers.append(PacedPeer(handler, endpoint, paces, self.tell))
        return peers

    def _coalition(self, behaviour: Behaviour) -> Coalition:
        friends = {spec.key.address for spec in self.everyone if spec.behaviour == behaviour}
        return Coalition(behaviour.name, friends, behaviour.strength, self.tell)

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
