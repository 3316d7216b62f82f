"""Runs the web application on uvicorn, inside the caller's event loop."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import override

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from node.api.app import create_app
from node.api.limits import MAX_CONNECTIONS, MAX_HEADER_BYTES
from node.api.state import ServerState
from node.system.concurrency import at_most


class _Protocol(HttpToolsProtocol):
    """httptools is several times as fast as h11, but takes headers of any length."""

    _room = MAX_HEADER_BYTES

    @override
    def data_received(self, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        while rest and not self.transport.is_closing():
            piece, rest = rest[: self._room], rest[self._room :]
            self._room -= len(piece)
            super().data_received(piece)
            if not self._room and not self.transport.is_closing():
                self.send_400_response(f"The headers are longer than {MAX_HEADER_BYTES} bytes.")

    @override
    def on_headers_complete(self) -> None:
        self._room = MAX_HEADER_BYTES
        super().on_headers_complete()

    @override
    def on_body(self, body: bytes) -> None:
        self._room = MAX_HEADER_BYTES
        super().on_body(body)


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The command that embeds the server decides what a signal means.


async def serve(server: ServerState, listener: socket.socket) -> None:
    config = uvicorn.Config(
        create_app(server, listener.getsockname()[0]),
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        http=_Protocol,
        proxy_headers=False,
        limit_concurrency=MAX_CONNECTIONS,
    )
    uvicorn_server = _Server(config)
    try:
        await uvicorn_server.serve([listener])
    except asyncio.CancelledError:
        if uvicorn_server.started:
            for connection in list(uvicorn_server.server_state.connections):
                connection.transport.abort()  # Streams of events would never end.
            await at_most(1, uvicorn_server.shutdown())
        raise
