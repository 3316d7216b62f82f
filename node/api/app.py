"""The web application: REST under /v1, the dashboard, and what operators scrape."""

from importlib.metadata import distribution, version
from pathlib import Path

from fastapi import HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from pydantic import BaseModel
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp

from fedledger.errors import FedledgerError
from node.api import limits
from node.api.cache import Cache
from node.api.headers import Headers
from node.api.metrics import Metrics
from node.api.routes import events, federation, members, models, rounds
from node.api.routes.parameters import problems
from node.api.state import ServerState
from node.errors import ChainError, NotFoundError
from p2p.errors import MalformedError
from p2p.http import is_loopback

STALE_SECONDS = 30
DASHBOARD = Path(__file__).with_name("dashboard")

_DESCRIPTION = """A federation as its chain records it. Token amounts are decimal strings.
`X-Block-Number` names the block behind each answer. Lists take `limit` and `offset`, and give
`X-Total-Count` and a `Link` to the next page."""
_FORMS = {"address": "0x and 40 hexadecimal digits", "cid": "a model's CID, like bafyrei…"}


class Health(BaseModel):
    status: str
    block: int


def create_app(server: ServerState, host: str) -> ASGIApp:
    """`host` is the address that the server listens on."""
    app = FastAPIOffline(
        title="fedledger",
        version=version("fedledger"),
        description=_DESCRIPTION,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        exception_handlers={FedledgerError: _refuse, RequestValidationError: _explain},
    )
    app.state.server = server
    for module in (federation, members, rounds, models, events):
        app.include_router(module.router, prefix="/v1", responses=problems(414, 422, 429, 502))
    registry = CollectorRegistry()
    registry.register(Metrics(server.indexer, server.peer))

    @app.get("/healthz", tags=["operations"], responses=problems(503))
    async def health() -> Health:
        """503 once the chain has not answered for 30 seconds."""
        if (silence := server.indexer.silent_seconds) > STALE_SECONDS:
            raise HTTPException(503, f"the chain has not answered for {silence:.0f} s")
        return Health(status="ok", block=server.indexer.block)

    @app.get("/metrics", include_in_schema=False)
    async def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def index() -> FileResponse:
        return FileResponse(DASHBOARD / "index.html")

    @app.get("/plotly.js", include_in_schema=False)
    async def charts() -> FileResponse:
        path = distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
        return FileResponse(str(path), headers={"Cache-Control": "max-age=86400"})

    app.mount("/dashboard", StaticFiles(directory=DASHBOARD))
    if is_loopback(host):
        # A web page must not reach the API by pointing its own domain at this machine.
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=["localhost", host, f"[{host}]"])
    return limits.Limits(Headers(Cache(app, server), server))


async def _refuse(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, NotFoundError | MalformedError):
        return JSONResponse(
            {"detail": str(error)}, 404 if isinstance(error, NotFoundError) else 422
        )
    source = "the chain's node" if isinstance(error, ChainError) else "the block store"
    return JSONResponse({"detail": f"{source} failed; `fedledger audit` tells how"}, 502)


async def _explain(_: Request, error: RequestValidationError) -> JSONResponse:
    causes = []
    for problem in error.errors():
        name = str(problem["loc"][-1])
        causes.append(f"{name}: " + (f"give {_FORMS[name]}" if name in _FORMS else problem["msg"]))
    return JSONResponse({"detail": "; ".join(causes)}, 422)
