"""The REST routes."""

import asyncio
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.middleware.trustedhost import TrustedHostMiddleware

from node.api import limits, views
from node.api.metrics import Metrics
from node.chain.follower import Follower
from node.errors import NotFoundError
from node.peer import Peer
from p2p.errors import MalformedError
from p2p.http import is_loopback

STALE_SECONDS = 30


def create_app(follower: Follower, own_peer: Peer | None = None) -> FastAPI:
    app = FastAPI(
        title="fedledger",
        version=version("fedledger"),
        description="A federation as its chain records it. Token amounts are decimal strings.",
        redoc_url=None,
    )
    registry = CollectorRegistry()
    registry.register(Metrics(follower, own_peer))

    @app.exception_handler(NotFoundError)
    @app.exception_handler(MalformedError)
    async def refuse(_: Request, error: Exception) -> JSONResponse:
        return JSONResponse(
            {"detail": str(error)}, 404 if isinstance(error, NotFoundError) else 422
        )

    @app.get("/", include_in_schema=False)
    async def index() -> RedirectResponse:
        return RedirectResponse("docs")

    @app.get("/v1/federation")
    async def federation() -> views.FederationView:
        """The current phase, whom it waits for, the model and the budget."""
        return views.federation(follower.ledger)

    @app.get("/v1/peers")
    async def peers() -> list[views.PeerView]:
        return views.peers(follower.ledger)

    @app.get("/v1/peers/{address}")
    async def peer(address: str) -> views.PeerView:
        return views.peer(follower.ledger, address)

    @app.get("/v1/peers/{address}/reputation")
    async def reputation(address: str) -> views.ReputationView:
        """From 0 to 1; `points` is the contract's own number, from 0 to 10,000."""
        return views.reputation(follower.ledger, address)

    @app.get("/v1/peers/{address}/rewards")
    async def rewards(address: str) -> views.RewardsView:
        return views.rewards(follower.ledger, address)

    @app.get("/v1/rounds")
    async def rounds() -> list[views.RoundSummary]:
        """Each round's last attempt."""
        return views.rounds(follower.ledger)

    @app.get("/v1/rounds/{n}")
    async def round_detail(n: int) -> views.RoundView:
        """Every update with each seat's scores, the median, the verdict and the reward."""
        return views.round_detail(follower.ledger, n)

    @app.get("/v1/models/{cid}/provenance")
    async def provenance(cid: str) -> views.Provenance:
        return views.provenance(follower.ledger, cid)

    @app.get("/healthz")
    async def health() -> dict[str, str | int]:
        """503 once the chain has not answered for 30 seconds."""
        if (silence := time.monotonic() - follower.synced_at) > STALE_SECONDS:
            raise HTTPException(503, f"the chain has not answered for {silence:.0f} s")
        return {"status": "ok", "block": follower.block}

    @app.get("/metrics", include_in_schema=False)
    async def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return app


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The command that embeds the server decides what a signal means.


async def serve(app: FastAPI, listener: socket.socket) -> None:
    if is_loopback(host := listener.getsockname()[0]):
        # A web page must not reach the API by pointing its own domain at this machine.
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=["localhost", host, f"[{host}]"])
    config = uvicorn.Config(
        limits.Limits(app),
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        http="h11",
        proxy_headers=False,
        h11_max_incomplete_event_size=limits.MAX_HEADER_BYTES,
        limit_concurrency=limits.MAX_CONNECTIONS,
    )
    server = _Server(config)
    try:
        await server.serve([listener])
    except asyncio.CancelledError:
        if server.started:
            server.force_exit = True
            await server.shutdown()
        raise
