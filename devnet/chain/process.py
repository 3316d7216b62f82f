"""The local chain in a process of its own, which loads py-evm while the launcher loads torch."""

import importlib
import multiprocessing
import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import uvloop

from devnet.pipes import messages
from fedledger.errors import FedledgerError

STOP_SECONDS = 10
SHARED_LIBRARIES = ("aiohttp.web", "web3")
"""Both processes need them, so they are loaded once, before the fork."""


class ChainProcess:
    def __init__(self) -> None:
        """Before any thread or event loop exists."""
        # py-evm, and the launcher's keystores, can be told in no other way.
        os.environ["ECC_BACKEND_CLASS"] = "node.identity.secp256k1.Backend"
        for name in SHARED_LIBRARIES:
            importlib.import_module(name)
        context = multiprocessing.get_context("fork")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_main, args=(self._pipe, theirs), name="chain")
        self._process.start()
        theirs.close()
        self._news = messages(self._pipe, "the chain")

    async def open(self, path: Path, funded: Sequence[str]) -> str:
        """Its URL."""
        self._order((path, funded))
        if isinstance(answer := await anext(self._news), FedledgerError):
            raise answer
        return str(answer)

    async def watch(self) -> None:
        """Raises if the process dies."""
        await anext(self._news)

    def stop(self) -> None:
        self._order(None)
        self._process.join(STOP_SECONDS)
        self._process.kill()

    def _order(self, order: object) -> None:
        with suppress(ConnectionError):  # If it is gone, listening says why.
            self._pipe.send(order)


def _main(unused: Connection, launcher: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    unused.close()
    from devnet.chain.server import local_chain

    async def host() -> None:
        orders = messages(launcher, "the launcher")
        if order := await anext(orders):
            async with local_chain(*order) as url:
                launcher.send(url)
                await anext(orders)

    try:
        uvloop.run(host())
    except (FedledgerError, OSError) as error:
        with suppress(OSError):
            launcher.send(FedledgerError(str(error)))
    os._exit(0)
