"""Answers that follow from the ledger alone, kept until the next block."""

from cachetools import LRUCache
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from node.api.state import ServerState

PATHS = ("/v1/federation", "/v1/peers", "/v1/rounds")
MAX_BYTES = 32 << 20

_Answer = tuple[list[tuple[bytes, bytes]], bytes]


class Cache:
    def __init__(self, app: ASGIApp, server: ServerState) -> None:
        self._app, self._server = app, server
        self._answers: LRUCache[object, _Answer] = LRUCache(MAX_BYTES, lambda a: len(a[1]) + 4096)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "GET" or not scope["path"].startswith(PATHS):
            return await self._app(scope, receive, send)
        # With the host, so that one which is refused never gets another's answer.
        hosts = tuple(value for name, value in scope["headers"] if name == b"host")
        key = (self._server.indexer.block_hash, hosts, scope["raw_path"], scope["query_string"])
        if (answer := self._answers.get(key)) is not None:
            await send({"type": "http.response.start", "status": 200, "headers": answer[0]})
            return await send({"type": "http.response.body", "body": answer[1]})
        sent: list[Message] = []

        async def note(message: Message) -> None:
            sent.append(message)
            await send(message)

        await self._app(scope, receive, note)
        if len(sent) == 2 and sent[0]["status"] == 200 and len(sent[1]["body"]) < MAX_BYTES // 2:
            self._answers[key] = (sent[0]["headers"], sent[1]["body"])
        return None
