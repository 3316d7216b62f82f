"""Serves the local chain on a loopback port."""

import inspect
import sqlite3
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import filelock
import msgspec
from aiohttp import web
from eth_utils.exceptions import ValidationError

from devnet.chain.evm import Evm, Rejection
from devnet.chain.methods import Methods
from node.errors import ChainError
from node.system.ports import LOOPBACK, listen, url_of
from p2p.http import is_loopback


@asynccontextmanager
async def local_chain(
    path: Path, funded: Sequence[str] = (), writable: bool = True
) -> AsyncIterator[str]:
    """The URL of the chain in `path`, which is created if accounts are to be `funded`.

    Only one process writes to a chain; another that wants to is given that one's URL.
    """
    if not funded and not path.exists():
        raise ChainError(f"the devnet's chain, {path}, is missing")
    address = path.with_suffix(".url")
    async with AsyncExitStack() as stack:
        if writable:
            try:
                stack.enter_context(filelock.FileLock(path.with_suffix(".lock"), timeout=0))
            except filelock.Timeout:
                if funded:
                    raise ChainError(f"a devnet or a server is running in {path.parent}") from None
                yield address.read_text()
                return
        listener = stack.enter_context(listen(LOOPBACK, 0))
        if writable:
            address.write_text(url_of(listener))
            stack.callback(address.unlink, missing_ok=True)
        evm = Evm(path, funded, writable)
        stack.callback(evm.database.close, writable)
        runner = web.ServerRunner(web.Server(_Handler(evm), access_log=None), shutdown_timeout=0.1)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.SockSite(runner, listener, backlog=2048).start()
        yield url_of(listener)


class _Handler:
    def __init__(self, evm: Evm) -> None:
        self._methods = Methods(evm)

    async def __call__(self, request: web.BaseRequest) -> web.Response:
        # The devnet's keys are no secret, so web pages must not be able to reach its chain.
        if "Origin" in request.headers or not is_loopback(request.url.host):
            return web.Response(status=403, text="The devnet answers local programs only.\n")
        answer: object
        try:
            body = msgspec.json.decode(await request.read())
        except msgspec.DecodeError, RecursionError:
            answer = {"jsonrpc": "2.0", "id": None, "error": Rejection("parse error", -32700).error}
        else:
            batch = isinstance(body, list)
            answer = (
                [await self._answer(one) for one in body] if batch else await self._answer(body)
            )
        return web.Response(body=msgspec.json.encode(answer), content_type="application/json")

    async def _answer(self, call: Any) -> dict[str, Any]:
        call = call if isinstance(call, dict) else {}
        reply, name = {"jsonrpc": "2.0", "id": call.get("id")}, str(call.get("method"))
        try:
            if name.startswith("_") or not hasattr(self._methods, name):
                raise Rejection(f"the method {name[:80]} does not exist", -32601)
            result = getattr(self._methods, name)(*(call.get("params") or ()))
            return reply | {"result": await result if inspect.isawaitable(result) else result}
        except Rejection as rejection:
            return reply | {"error": rejection.error}
        except (TypeError, ValueError, LookupError, AttributeError, ValidationError) as error:
            return reply | {"error": Rejection(f"invalid params: {error}", -32602).error}
        except sqlite3.Error as error:
            return reply | {"error": Rejection(f"the chain's file failed: {error}", -32603).error}
