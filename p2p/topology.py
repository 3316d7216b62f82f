"""Who dials whom, and the routes that follow.

Members stand on two pseudo-random rings and each dials the next listener on both. That is a
sparse expander which everyone derives from the roster, so only departures from it need gossip.
"""

import hashlib
from bisect import bisect_right
from collections.abc import Collection, Mapping
from functools import cached_property, lru_cache

import networkx as nx

RINGS = 2
VISITORS = ""
"""In counts of traffic, the other end of all links that are outside the topology."""


class Plan:
    def __init__(self, urls: Mapping[str, str]) -> None:
        """`urls` has every member's overlay address: empty for one that only dials out."""
        self.urls = urls
        self._rings = [
            sorted((_position(ring, member), member) for member, url in urls.items() if url)
            for ring in range(RINGS)
        ]

    def targets(self, member: str, down: Collection[str] = ()) -> list[str]:
        """Whom `member` dials. Passing over those who are `down` closes each ring again."""
        chosen: list[str] = []
        for number, ring in enumerate(self._rings):
            start = bisect_right(ring, (_position(number, member), member))
            for step in range(len(ring)):
                other = ring[(start + step) % len(ring)][1]
                if other != member and other not in down and other not in chosen:
                    chosen.append(other)
                    break
        return chosen

    @cached_property
    def graph(self) -> nx.Graph[str]:
        graph: nx.Graph[str] = nx.Graph()
        graph.add_nodes_from(self.urls)
        graph.add_edges_from((one, other) for one in self.urls for other in self.targets(one))
        return graph

    @cached_property
    def is_connected(self) -> bool:
        return not self.urls or nx.is_connected(self.graph)

    def in_ring_order(self) -> list[str]:
        return sorted(self.urls, key=lambda member: _position(0, member))

    def neighbours(self, member: str) -> set[str]:
        return set(self.graph[member]) if member in self.graph else set()

    def amended(self, announced: Mapping[str, Collection[str]]) -> nx.Graph[str]:
        """The planned graph, where a link counts only if neither end says otherwise."""
        graph = self.graph.copy()
        for member, claimed in announced.items():
            graph.add_node(member)
            graph.remove_edges_from([(member, o) for o in graph[member] if o not in claimed])
            graph.add_edges_from((member, o) for o in claimed if member in announced.get(o, ()))
        return graph


@lru_cache(maxsize=4)
def plan_for(urls: tuple[tuple[str, str], ...]) -> Plan:
    return Plan(dict(urls))


def _position(ring: int, member: str) -> bytes:
    return hashlib.sha256(f"{ring} {member}".encode()).digest()
