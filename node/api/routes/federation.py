"""The federation as a whole, its token and its overlay."""

from fastapi import APIRouter
from pydantic import BaseModel

from node import views
from node.api.routes.parameters import TOKEN_OPTIONAL, Page, Server, Trusted, problems
from node.views import network

router = APIRouter(tags=["federation"])

CURRENT_SECONDS = 8
"""Twice the indexer's longest pause."""


class TokenView(BaseModel):
    address: str
    decimals: int


class SyncView(BaseModel):
    generation: str
    """Changes after a reorg and when the server restarts. All earlier answers are then void."""
    version: str
    """Changes whenever any other answer may have."""
    block: int
    confirmations: int
    """The block is this far behind the chain's head on purpose."""
    is_current: bool
    """False while the chain's node fails, or is slow to answer."""
    silent_seconds: float
    """Since it last answered."""


class AccessView(BaseModel):
    has_token: bool


@router.get("/sync")
async def sync(server: Server) -> SyncView:
    """Whether the other answers are up to date. It is cheap enough to poll."""
    indexer = server.indexer
    return SyncView(
        generation=server.generation,
        version=f"{indexer.block_hash.hex()}-{server.observed_at}",
        block=indexer.block,
        confirmations=indexer.confirmations,
        is_current=indexer.failures < 2 and indexer.silent_seconds < CURRENT_SECONDS,
        silent_seconds=round(indexer.silent_seconds, 1),
    )


@router.get("/access", responses=problems(401), openapi_extra=TOKEN_OPTIONAL)
async def access(trusted: Trusted) -> AccessView:
    """401 for a wrong token."""
    return AccessView(has_token=trusted)


@router.get("/federation")
async def federation(server: Server) -> views.FederationView:
    """The current phase, whom it waits for, the model and the budget."""
    return views.federation(server.ledger)


@router.get("/proposals")
async def proposals(server: Server, page: Page) -> list[views.ProposalView]:
    """Amendments and the votes on them. Members vote with their keys, which no server has."""
    ledger, now = server.ledger, server.indexer.now()
    return [views.proposal_of(ledger, one, now) for one in page(ledger.proposals)]


@router.get("/token")
async def token(server: Server) -> TokenView:
    return TokenView(address=server.ledger.token, decimals=await server.indexer.decimals())


@router.get("/overlay")
async def overlay(server: Server) -> network.OverlayView:
    seen = server.observations
    if seen.source == "holdout":
        return network.overlay(server.ledger, seen.traffic, "own")
    return network.overlay(server.ledger, seen.traffic, "all" if seen.traffic else "none")
