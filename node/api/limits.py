"""Refuses requests past the API's limits before any route sees them."""

from aiolimiter import AsyncLimiter
from cachetools import LRUCache
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from p2p.http import is_loopback

MAX_URL_BYTES = 2048
MAX_HEADER_BYTES = 16 * 1024
MAX_CONNECTIONS = 512
BURST, BURST_SECONDS = 500, 5
"""For each other host. This machine's own programs, a reverse proxy among them, have no limit."""


class Limits:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._allowances: LRUCache[str, AsyncLimiter] = LRUCache(4096)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (await self._refusal(scope) or self._app)(scope, receive, send)

    async def _refusal(self, scope: Scope) -> JSONResponse | None:
        host, _ = scope["client"] or ("", 0)
        if not is_loopback(host):
            allowance = self._allowances.setdefault(host, AsyncLimiter(BURST, BURST_SECONDS))
            if not allowance.has_capacity():
                return _refuse(429, f"more than {BURST // BURST_SECONDS} requests a second")
            await allowance.acquire()
        if len(scope["raw_path"]) + len(scope["query_string"]) > MAX_URL_BYTES:
            return _refuse(414, f"the address is longer than {MAX_URL_BYTES} bytes")
        headers = dict(scope["headers"])
        if b"transfer-encoding" in headers or headers.get(b"content-length", b"0") != b"0":
            return _refuse(413, "the API is read-only and takes no request body")
        return None


def _refuse(status: int, reason: str) -> JSONResponse:
    headers = {"Connection": "close"} | ({"Retry-After": "1"} if status == 429 else {})
    return JSONResponse({"detail": reason}, status, headers)
