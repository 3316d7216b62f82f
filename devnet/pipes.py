"""Listening to another of the devnet's processes."""

import asyncio
import os
from collections.abc import AsyncIterator
from multiprocessing.connection import Connection
from typing import Any

from fedledger.errors import FedledgerError


async def messages(pipe: Connection, sender: str) -> AsyncIterator[Any]:
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(pipe, readable.set)
    os.set_blocking(pipe.fileno(), True)  # The loop unset it, but a message comes in parts.
    try:
        while await readable.wait():
            readable.clear()
            while pipe.poll():
                yield pipe.recv()
    except EOFError, ConnectionError:
        raise FedledgerError(f"{sender} was killed; the machine may be out of memory") from None
    finally:
        loop.remove_reader(pipe)
