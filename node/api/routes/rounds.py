"""Rounds, their transactions and the learning curve."""

from itertools import islice
from typing import Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel

from node import views
from node.api.routes.events import EventView, event_of
from node.api.routes.parameters import (
    TOKEN_OPTIONAL,
    Page,
    RoundNumber,
    Server,
    Span,
    Trusted,
    problems,
)
from node.storage.observations import Measure
from node.views.attempts import last_attempts, round_numbered, status_of, summary_of
from p2p.http import is_loopback

router = APIRouter(tags=["rounds"], responses=problems(404))

MAX_LOOKUPS = 500


class TransactionView(EventView):
    """Named by its first event."""

    gas: int


class CurvePoint(BaseModel):
    round: int
    accuracy: float | None
    loss: float | None
    gas: int | None
    metrics: dict[str, float | None] = {}
    federation: views.EvaluationView | None = None


class Curve(BaseModel):
    source: Literal["test", "holdout", "federation", "withheld", "none"]
    """Of accuracy and loss: a devnet's test data, this node's hold-out, or else all members'."""
    metric: str | None
    """The name of what each round's `accuracy` holds."""
    rounds: list[CurvePoint]


@router.get("/rounds")
async def rounds(
    server: Server,
    page: Page,
    span: Span,
    status: Literal["any", "open", "settled", "void"] = "any",
) -> list[views.RoundSummary]:
    """Each round's last attempt."""
    found = [
        round_
        for round_ in last_attempts(server.ledger)[max(span.start - 1, 0) : span.stop - 1]
        if status == "any" or status == status_of(round_)
    ]
    return [summary_of(server.ledger, round_) for round_ in page(found)]


@router.get("/rounds/{n}")
async def round_detail(server: Server, n: RoundNumber) -> views.RoundView:
    """Every update with each validator's scores, the median, the verdict and the reward."""
    return views.round_detail(server.ledger, n)


@router.get("/rounds/{n}/transactions")
async def transactions(server: Server, n: RoundNumber, page: Page) -> list[TransactionView]:
    """Those that succeeded, in void and appealed attempts too."""
    ledger = server.ledger
    calls = page(ledger.calls.get(round_numbered(ledger, n).number, []))
    await server.look_up_gas(call.transaction for call in calls)
    return [
        TransactionView(**dict(event_of(ledger, c)), gas=server.gas[c.transaction]) for c in calls
    ]


@router.get("/curve", responses=problems(401), openapi_extra=TOKEN_OPTIONAL)
async def curve(
    request: Request, server: Server, trusted: Trusted, page: Page, span: Span
) -> Curve:
    """Accuracy and loss need the token, except for a devnet's on its own host. Gas is looked up
    for 500 more transactions a request, the newest first."""
    ledger, seen = server.ledger, server.observations
    ends = (request.client.host if request.client else None, request.url.hostname)
    local = all(map(is_loopback, ends))
    shown = trusted or (local and seen.source == "test" and bool(seen.rounds))
    numbers = page([round_.number for round_ in ledger.settled if round_.number in span])
    key = server.home.updated_key(ledger)
    pooled = {one.round: one for one in views.evaluations(ledger, key, numbers)} if key else {}
    measures = {one.round: one for one in seen.rounds or map(_measure, pooled.values())}
    calls = {
        number: [call.transaction for call in ledger.calls.get(number, ())]
        for number in reversed(numbers)
        if number not in measures or measures[number].gas is None
    }
    unknown = (digest for own in calls.values() for digest in own if digest not in server.gas)
    await server.look_up_gas(islice(unknown, MAX_LOOKUPS))

    def point(number: int) -> CurvePoint:
        measure = measures.get(number)
        gas = measure.gas if measure else None
        if number in calls and all(digest in server.gas for digest in calls[number]):
            gas = sum(server.gas[digest] for digest in calls[number])
        if measure and shown:
            return CurvePoint.model_validate(
                dict(measure) | {"gas": gas, "federation": pooled.get(number)}
            )
        return CurvePoint(round=number, accuracy=None, loss=None, gas=gas)

    own = seen.source if seen.rounds else "federation"
    source = "none" if not measures else own if shown else "withheld"
    metric = measures[max(measures)].metric if measures else None
    return Curve.model_validate(
        {"source": source, "metric": metric, "rounds": list(map(point, numbers))}
    )


def _measure(pooled: views.EvaluationView) -> Measure:
    metric, value = next(iter(pooled.metrics.items()), (None, None))
    return Measure(
        round=pooled.round, accuracy=value, loss=pooled.loss, metric=metric, metrics=pooled.metrics
    )
