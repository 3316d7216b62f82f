"""Pulls blocks from the members who listen, for someone who has no place in the overlay."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Self

from p2p.cid import Cid
from p2p.errors import BlockMissingError
from p2p.gossip import Gossip
from p2p.link import Identity
from p2p.mesh import Mesh
from p2p.reader import Fetch
from p2p.store import BlockStore, Take

ANSWER_SECONDS = 30


class Guest:
    def __init__(self, identity: Identity, urls: Mapping[str, str]) -> None:
        """`urls` has each member's address: empty for one that only dials out."""
        self._mesh = Mesh(identity, Gossip(identity), _serve_nothing)
        self._listeners = [member for member, url in urls.items() if url]
        hidden = [[member] for member, url in urls.items() if not url]
        self._routes = [(one, route) for route in ([], *hidden) for one in self._listeners]
        if self._listeners:
            self._mesh.set_roster(urls, urls)

    @classmethod
    @asynccontextmanager
    async def visiting(cls, identity: Identity, urls: Mapping[str, str]) -> AsyncIterator[Self]:
        guest = cls(identity, urls)
        try:
            yield guest
        finally:
            guest._mesh.visits.thin_out(0)

    async def get(self, cid: Cid) -> bytes | None:
        """From a listener, or through one from a member that has dialled it."""
        for listener, route in self._routes:
            link = await self._mesh.visits.link_to(listener)
            if link and (block := await link.request(cid, route, ANSWER_SECONDS)) is not None:
                return block
        return None

    def fetch_into(self, store: BlockStore) -> Fetch:
        async def fetch(root: Cid, cids: Sequence[Cid], take: Take) -> None:
            for index, cid in enumerate(cids):
                if (block := await self.get(cid)) is None:
                    raise BlockMissingError(f"no member supplied block {cid}")
                store.put(cid, block)
                take(index, block)

        return fetch


async def _serve_nothing(cid: Cid, route: list[str]) -> None:
    return None
