"""The overlay as the chain's roster lays it out, with what is known of its traffic."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel

from node.chain.ledger import Ledger
from node.chain.records import Status
from node.storage.observations import Flow
from p2p.topology import VISITORS, plan_for


class OverlayNode(BaseModel):
    address: str
    name: str
    listens: bool
    sent_directly: int | None
    """Bytes of blocks outside these links: validators dial the authors of updates."""
    received_directly: int | None


class OverlayLink(BaseModel):
    source: str
    target: str
    planned: bool
    """Otherwise it was made to heal the overlay, or under an earlier roster."""
    sent: int | None
    """Bytes of blocks from source to target; null if neither end reports here."""
    received: int | None


class OverlayView(BaseModel):
    traffic: Literal["all", "own", "none"]
    """A devnet sees every link, a node its own, and the chain none."""
    nodes: list[OverlayNode]
    """In the order of the first ring."""
    links: list[OverlayLink]


def overlay(
    ledger: Ledger, flows: Iterable[Flow], traffic: Literal["all", "own", "none"]
) -> OverlayView:
    # After the end, members leave; the picture stays that of all who took part.
    shown = [
        member
        for member in ledger.members
        if member.status is Status.ACTIVE or (ledger.ending is not None and member.history)
    ]
    plan = plan_for(tuple((member.address, member.url) for member in shown))
    moved = {(flow.source, flow.target): flow.bytes for flow in flows}
    pairs = {tuple(sorted(pair)) for pair in (*plan.graph.edges, *moved)}
    unknown = 0 if traffic == "all" else None
    members = (ledger.by_address[address] for address in plan.in_ring_order())
    return OverlayView(
        traffic=traffic,
        nodes=[
            OverlayNode(
                address=m.address,
                name=m.name,
                listens=bool(m.url),
                sent_directly=moved.get((m.address, VISITORS), unknown),
                received_directly=moved.get((VISITORS, m.address), unknown),
            )
            for m in members
        ],
        links=[
            OverlayLink(
                source=one,
                target=other,
                planned=plan.graph.has_edge(one, other),
                sent=moved.get((one, other), unknown),
                received=moved.get((other, one), unknown),
            )
            for one, other in sorted(pairs)
            if one in plan.urls and other in plan.urls
        ],
    )
