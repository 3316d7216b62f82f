"""What a node does after the end, so that neither the model nor the evidence is stranded."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from node.chain.records import Status
from node.round.gathering import copied_mark, gather
from node.round.peer import Peer
from node.system.concurrency import at_most
from p2p.cid import Cid
from p2p.errors import BlockMissingError
from p2p.store import BlockStore, DiskStore

log = logging.getLogger(__name__)


class Handover:
    def __init__(self, peer: Peer, store: BlockStore) -> None:
        self._ledger, self._overlay, self._store = peer.ledger, peer.overlay, store
        self._gossip, self._me = peer.overlay.gossip, peer.membership.member
        self._mark = copied_mark(self._ledger)
        self._is_copied = peer.overlay.watch_for(self._mark)
        self._have_model: set[str] = set()

    async def run(self, patience: float, stay: float) -> None:
        """With IPFS, it is enough that the neighbours have the model."""
        steps = [at_most(patience, self._until(lambda: self._neighbours() <= self._have_model))]
        if self._ledger.rules["modelPrice"]:
            log.info("selling the model for %g s; Ctrl-C stops", stay)
            steps.append(asyncio.sleep(stay))
        if stay and isinstance(self._store, DiskStore):
            steps.append(at_most(stay, self._stay(self._store, stay)))
        await asyncio.gather(*steps)

    async def _stay(self, store: DiskStore, seconds: float) -> None:
        ledger, gossip = self._ledger, self._gossip
        if missing := await gather(ledger, store, self._pull):
            log.warning("%d blocks of the evidence are with members who are not running", missing)
        self._overlay.announce([ledger.model.cid, self._mark])
        await self._until(lambda: gossip.neighbours <= {*gossip.holders(str(self._mark))})
        if self._me.url:
            log.info("serving the owner and absent members for up to %g s; Ctrl-C stops", seconds)
            away = {one.address for one in ledger.members if one.status is Status.DORMANT}
            awaited = (away | self._neighbours()) - {self._me.address}
            await self._until(lambda: self._is_copied.is_set() and awaited <= self._have_model)

    async def _pull(self, cid: Cid) -> bytes | None:
        members, found = [one.address for one in self._ledger.members], dict[int, bytes]()
        with suppress(BlockMissingError):
            await self._overlay.fetch(cid, [cid], lambda: members, found.__setitem__, direct=True)
        return found.get(0)

    def _neighbours(self) -> set[str]:
        return self._gossip.plan.neighbours(self._me.address) | self._gossip.neighbours

    async def _until(self, is_done: Callable[[], bool]) -> None:
        while True:
            await asyncio.sleep(0.2)
            self._have_model |= {*self._gossip.holders(str(self._ledger.model.cid))}
            if is_done():
                return
