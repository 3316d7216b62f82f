"""Signed announcements, and the picture of the overlay that they give."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress

import msgspec
import networkx as nx
from aiolimiter import AsyncLimiter

from p2p import wire
from p2p.errors import MalformedError
from p2p.link import Identity, Link
from p2p.topology import Plan

BURST, BURST_SECONDS = 50, 5
"""Announcements of one author. More are dropped, so that relays do not multiply a flood."""


class Gossip:
    """Announcements of links reach everyone; those of held blobs go two hops."""

    def __init__(self, identity: Identity) -> None:
        self._identity = identity
        self._latest: dict[wire.Topic, dict[str, wire.Announcement]] = {"links": {}, "holds": {}}
        self._allowances: dict[str, AsyncLimiter] = defaultdict(
            lambda: AsyncLimiter(BURST, BURST_SECONDS)
        )
        self._graph: nx.Graph[str] | None = None
        self._routes: dict[str, list[str]] = {}
        self.plan = Plan({})
        self.members: Collection[str] = ()
        self.links: list[Link] = []

    @property
    def neighbours(self) -> set[str]:
        return {link.peer for link in self.links}

    def changed(self) -> None:
        self._graph = None

    def announce(self, topic: wire.Topic, items: Iterable[str]) -> None:
        me = self._identity.address
        last = self._latest[topic].get(me)
        sequence = max(time.time_ns(), last.sequence + 1 if last else 0)
        draft = wire.Announcement(topic, me, sequence, sorted(items), b"")
        signed = msgspec.structs.replace(draft, signature=self._identity.sign(draft.statement()))
        self._latest[topic][me] = signed
        for link in self.links:
            link.post(signed)

    def announce_links_if_unexpected(self) -> None:
        me = self._identity.address
        last = self._latest["links"].get(me)
        if self.neighbours != (set(last.items) if last else self.plan.neighbours(me)):
            self.announce("links", self.neighbours)

    def greet(self, link: Link) -> None:
        for announcement in self._latest["links"].values():
            link.post(announcement)
        if own := self._latest["holds"].get(self._identity.address):
            link.post(own)

    async def hear(self, source: Link, news: wire.Announcement) -> None:
        known = self._latest[news.topic].get(news.author)
        if news.author not in self.members or (known and known.sequence >= news.sequence):
            return
        if not (allowance := self._allowances[news.author]).has_capacity():
            return
        if self._identity.signer_of(news.statement(), news.signature) != news.author:
            raise MalformedError(f"it passed on a forged announcement of {news.author}")
        await allowance.acquire()
        self._latest[news.topic][news.author] = news
        if news.topic == "links":
            self.changed()
        if news.topic == "links" or source.peer == news.author:
            for link in self.links:
                if link.peer not in (source.peer, news.author):
                    link.post(news)

    def holders(self, item: str) -> list[str]:
        return [author for author, news in self._latest["holds"].items() if item in news.items]

    def route(self, target: str, avoid: Collection[str] = ()) -> list[str]:
        """The hops from here to `target`, around `avoid` if there is a way; empty if unknown."""
        me = self._identity.address
        if self._graph is None:
            self._graph, self._routes = self._picture(), {}
        if target not in self._routes:
            self._routes[target] = [me]
            with suppress(nx.NetworkXNoPath, nx.NodeNotFound):
                self._routes[target] = nx.bidirectional_shortest_path(self._graph, me, target)
        route = self._routes[target]
        if avoid and len(route) > 1:
            with suppress(nx.NetworkXNoPath):
                around = nx.restricted_view(self._graph, set(avoid) - {target}, [])
                route = nx.shortest_path(around, me, target)
        return route[1:] if len(route) <= wire.MAX_ROUTE else []

    def _picture(self) -> nx.Graph[str]:
        me = self._identity.address
        links = {author: set(news.items) for author, news in self._latest["links"].items()}
        links[me] = self.neighbours
        if all(own == self.plan.neighbours(member) for member, own in links.items()):
            return self.plan.graph
        graph = self.plan.amended(links)
        graph.add_edges_from((me, neighbour) for neighbour in self.neighbours)
        return graph
