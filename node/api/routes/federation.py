"""The federation as a whole, its token and its overlay."""

from fastapi import APIRouter
from pydantic import BaseModel

from node import views
from node.api.routes.parameters import Page, Server
from node.views import network

router = APIRouter(tags=["federation"])


class TokenView(BaseModel):
    address: str
    decimals: int


@router.get("/federation")
async def federation(server: Server) -> views.FederationView:
    """The current phase, whom it waits for, the model and the budget."""
    return views.federation(server.ledger)


@router.get("/proposals")
async def proposals(server: Server, page: Page) -> list[views.ProposalView]:
    """Amendments and the votes on them. Members vote with their keys, which no server has."""
    return [views.proposal_of(server.ledger, one) for one in page(server.ledger.proposals)]


@router.get("/token")
async def token(server: Server) -> TokenView:
    return TokenView(address=server.ledger.token, decimals=await server.indexer.decimals())


@router.get("/overlay")
async def overlay(server: Server) -> network.OverlayView:
    seen = server.observations
    if seen.source == "holdout":
        return network.overlay(server.ledger, seen.traffic, "own")
    return network.overlay(server.ledger, seen.traffic, "all" if seen.traffic else "none")
