"""Headers that every answer carries: the block behind it, and what browsers may do with it."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from node.api.state import ServerState

_POLICY = (
    b"default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    b"base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)


class Headers:
    def __init__(self, app: ASGIApp, server: ServerState) -> None:
        self._app, self._server = app, server

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Swagger UI starts from an inline script, and shows nothing that members wrote.
        inline = b"; script-src 'self' 'unsafe-inline'" * (scope["path"] == "/docs")
        added = [
            (b"x-block-number", b"%d" % self._server.indexer.block),
            (b"x-content-type-options", b"nosniff"),
            (b"cross-origin-resource-policy", b"same-origin"),
            (b"content-security-policy", _POLICY + inline),
        ]
        caching = b"no-store" if scope["path"].startswith("/v1/") else b"no-cache"

        async def stamp(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = [*message.get("headers", ()), *added]
                if b"cache-control" not in dict(headers):
                    headers.append((b"cache-control", caching))
                message = {**message, "headers": headers}
            await send(message)

        await self._app(scope, receive, stamp)
