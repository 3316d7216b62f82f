"""The contract's events, as they happen."""

from collections.abc import AsyncIterable
from typing import Annotated

from fastapi import APIRouter, Header, Query
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel

from node.api.routes.parameters import Server
from node.chain.ledger import Ledger
from node.chain.records import Entry
from node.system.concurrency import at_most

router = APIRouter(tags=["events"])


class EventView(BaseModel):
    name: str
    member: str | None
    round: int | None
    block: int
    transaction: str


def event_of(ledger: Ledger, entry: Entry) -> EventView:
    member = None if entry.member is None else ledger.members[entry.member].address
    return EventView.model_validate(entry._asdict() | {"member": member})


@router.get("/events", response_class=EventSourceResponse)
async def events(
    server: Server,
    after: Annotated[int, Query(ge=-1, description="An event's id; 0 for all, -1 for new.")] = -1,
    follow: Annotated[bool, Query(description="Wait for more.")] = True,
    last_event_id: Annotated[int, Header(ge=-1)] = -1,
) -> AsyncIterable[ServerSentEvent]:
    """Server-sent events. A message has the `name`, `member`, `round`, `block` and `transaction`
    of one event, and its number as id. A `reorg` event voids all before it, and `observed` says
    that the curve or the traffic has changed."""
    ledger, observed = server.ledger, server.observed_at
    sent = next((one for one in (last_event_id, after) if one >= 0), ledger.events)
    yield ServerSentEvent(comment="connected", retry=2000)
    while True:
        while sent < ledger.events:
            sent += 1
            yield ServerSentEvent(id=str(sent), data=event_of(ledger, ledger.log[sent - 1]))
        if not follow:
            return
        await at_most(1, server.indexer.until(lambda: server.ledger.events != sent))  # noqa: B023
        if ledger is not server.ledger or sent > ledger.events:
            ledger, sent = server.ledger, server.ledger.events
            yield ServerSentEvent(event="reorg", id=str(sent), data={"block": ledger.block})
        if observed != (observed := server.observed_at):
            yield ServerSentEvent(event="observed", data={})
