"""Members, and why they were paid what they were."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response

from node import views
from node.api.routes.parameters import Address, Page, Server, Span, problems
from node.chain.records import Member
from node.system.spreadsheet import as_csv
from node.views import spreadsheet
from node.views.common import member_at
from node.views.members import peer_of
from node.views.pay import working_of

router = APIRouter(tags=["members"], responses=problems(404))

_ORDERS: dict[str, Callable[[Member], Any]] = {
    "admission": lambda member: member.id,
    "name": lambda member: member.name.casefold(),
    "weight": lambda member: -member.weight,
    "reputation": lambda member: -member.reputation,
    "rewards": lambda member: -member.rewards,
}


@router.get("/peers")
async def peers(
    server: Server,
    page: Page,
    status: Literal["any", "admitted", "active", "dormant", "left", "removed"] = "any",
    search: Annotated[str, Query(max_length=64, description="In the name or address.")] = "",
    sort: Literal["admission", "name", "weight", "reputation", "rewards"] = "admission",
) -> list[views.PeerView]:
    """Sorted by a number, the highest come first."""
    found = (
        member
        for member in server.ledger.members
        if status in ("any", member.status.name.lower())
        and search.casefold() in f"{member.name} {member.address}".casefold()
    )
    return [peer_of(server.ledger, member) for member in page(sorted(found, key=_ORDERS[sort]))]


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


class CsvResponse(Response):
    media_type = "text/csv"


@router.get("/rewards.csv", response_class=CsvResponse)
async def rewards_csv(server: Server, by: Literal["member", "round"] = "member") -> CsvResponse:
    """A name that a spreadsheet would take for a formula, number or date gets an apostrophe."""
    rows = spreadsheet.rewards_by_member if by == "member" else spreadsheet.rewards_by_round
    name = {"Content-Disposition": f'attachment; filename="rewards-by-{by}.csv"'}
    return CsvResponse(as_csv(rows(server.ledger)), headers=name)
