"""Headers that every answer carries: the block behind it, and what browsers may do with it."""

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from node.api.state import ServerState

_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)


class Headers:
    def __init__(self, app: ASGIApp, server: ServerState) -> None:
        self._app, self._server = app, server

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        block = self._server.indexer.block

        async def stamp(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["X-Block-Number"] = str(block)
                headers["X-Content-Type-Options"] = "nosniff"
                headers["Cross-Origin-Resource-Policy"] = "same-origin"
                private = scope["path"].startswith("/v1/")
                headers.setdefault("Cache-Control", "no-store" if private else "no-cache")
                # Swagger UI starts from an inline script, and shows nothing that members wrote.
                inline = "; script-src 'self' 'unsafe-inline'" * (scope["path"] == "/docs")
                headers["Content-Security-Policy"] = _POLICY + inline
            await send(message)

        await self._app(scope, receive, stamp)
