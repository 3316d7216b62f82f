"""The federation as a whole, its token and its overlay."""

from fastapi import APIRouter
from pydantic import BaseModel

from node.api import views
from node.api.routes.parameters import SiteOf
from node.api.views import network

router = APIRouter(tags=["federation"])


class TokenView(BaseModel):
    address: str
    decimals: int


@router.get("/federation")
async def federation(site: SiteOf) -> views.FederationView:
    """The current phase, whom it waits for, the model and the budget."""
    return views.federation(site.ledger)


@router.get("/token")
async def token(site: SiteOf) -> TokenView:
    return TokenView(address=site.ledger.token, decimals=await site.decimals())


@router.get("/overlay")
async def overlay(site: SiteOf) -> network.OverlayView:
    seen = site.observations
    if seen.source == "holdout":
        return network.overlay(site.ledger, seen.traffic, "own")
    return network.overlay(site.ledger, seen.traffic, "all" if seen.traffic else "none")
