"""Members, and why they were paid what they were."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response

from node import views
from node.api.routes.parameters import Address, Page, Server, Span, problems
from node.chain.records import Member
from node.system.spreadsheet import as_csv
from node.views import spreadsheet
from node.views.common import member_at
from node.views.explanations import explanation_of
from node.views.members import peer_of
from node.views.pay import working_of
from node.views.track_record import TrackRecord, track_records

router = APIRouter(tags=["members"], responses=problems(404))

Order = Literal[
    "admission", "name", "weight", "reputation", "rewards", "faults", "rejections", "slashed"
]
_ORDERS: dict[Order, Callable[[Member, TrackRecord], Any]] = {
    "admission": lambda member, _: member.id,
    "name": lambda member, _: _naturally(member.name),
    "weight": lambda member, _: -member.weight,
    "reputation": lambda member, _: -member.reputation,
    "rewards": lambda member, _: -member.rewards,
    "faults": lambda _, record: (-len(record.faults), -record.holdout_distance),
    "rejections": lambda _, record: -record.rejections.total(),
    "slashed": lambda member, _: -member.slashed,
}


def _naturally(name: str) -> list[int | str]:
    """So that peer-2 comes before peer-10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name.casefold())]


@router.get("/peers")
async def peers(
    server: Server,
    page: Page,
    status: Literal["any", "admitted", "active", "dormant", "left", "removed"] = "any",
    search: Annotated[str, Query(max_length=64, description="In the name or address.")] = "",
    sort: Order = "admission",
) -> list[views.PeerView]:
    """Sorted by a number, the highest come first."""
    ledger, words = server.ledger, search.casefold().split()
    records = track_records(ledger)
    found = (
        member
        for member in ledger.members
        if status in ("any", member.status.name.lower())
        and " ".join(words) in " ".join((*member.name.split(), member.address)).casefold()
    )
    ordered = sorted(found, key=lambda member: _ORDERS[sort](member, records[member.id]))
    return [peer_of(ledger, member) for member in page(ordered)]


@router.get("/peers/{address}")
async def peer(server: Server, address: Address) -> views.PeerView:
    return views.peer(server.ledger, address)


@router.get("/peers/{address}/reputation")
async def reputation(server: Server, address: Address, span: Span) -> views.ReputationView:
    """From 0 to 1; `points` is the contract's own number, from 0 to 10,000."""
    return views.reputation(server.ledger, address, span)


@router.get("/peers/{address}/rewards")
async def rewards(server: Server, address: Address, span: Span) -> views.RewardsView:
    return views.rewards(server.ledger, address, span)


@router.get("/peers/{address}/updates")
async def updates(
    server: Server, address: Address, span: Span, page: Page
) -> list[views.WorkingView]:
    """For each settled round, the steps from the validators' scores to the payout."""
    member = member_at(server.ledger, address)
    numbers = page([number for number, _ in member.history if number in span])
    return [working_of(server.ledger, member.id, number) for number in numbers]


@router.get("/peers/{address}/rounds")
async def rounds(
    server: Server, address: Address, span: Span, page: Page
) -> list[views.ExplanationView]:
    """Why it was paid what it was in each settled round, also where it had no update."""
    ledger, member = server.ledger, member_at(server.ledger, address)
    numbers = range(max(span.start, 1), min(span.stop, len(ledger.settled) + 1))
    return [explanation_of(ledger, member, number) for number in page(numbers)]


@router.get("/peers/{address}/record")
async def record(server: Server, address: Address) -> views.RecordView:
    """Its rejections, its faults as a validator, and its penalties."""
    return views.record(server.ledger, address)


class CsvResponse(Response):
    media_type = "text/csv"


@router.get("/rewards.csv", response_class=CsvResponse)
async def rewards_csv(server: Server, by: Literal["member", "round"] = "member") -> CsvResponse:
    """A name that a spreadsheet would take for a formula, number or date gets an apostrophe."""
    rows = spreadsheet.rewards_by_member if by == "member" else spreadsheet.rewards_by_round
    name = {"Content-Disposition": f'attachment; filename="rewards-by-{by}.csv"'}
    return CsvResponse(as_csv(rows(server.ledger)), headers=name)
