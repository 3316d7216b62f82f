"""A member's node, from Python."""

import asyncio
import os
import signal
import threading

from fedledger.blocking import wait_for
from node.identity.keys import Key
from node.runtime.benefit import Benefit
from node.runtime.preflight import Check
from node.runtime.service import Node
from node.runtime.startup import NodeConfig

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def check_node(config: NodeConfig, key: Key) -> list[Check]:
    """Check gas, stake, neighbours and speed, sending nothing. A wrong invite, chain, task or
    data file raises, since the other checks depend on them."""

    async def check() -> list[Check]:
        async with Node.prepare(config, key) as node:
            return await node.check()

    return wait_for(check())


def run_node(config: NodeConfig, key: Key) -> Benefit | None:
    """Take part until the federation ends, and say whether that beat training alone.

    Returns None if the member leaves or is stopped first. In the main thread, the first Ctrl-C,
    SIGTERM or SIGHUP waits for what the member owes, and a second Ctrl-C or SIGTERM does not.
    """

    async def run() -> Benefit | None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()

        def on_signal(number: int, _: object) -> None:
            # A closing terminal can send SIGHUP twice.
            if (stop.is_set() and number != signal.SIGHUP) or node.peer.finished.is_set():
                signal.signal(number, signal.SIG_DFL)
                os.kill(os.getpid(), number)
            loop.call_soon_threadsafe(stop.set)

        async with Node.prepare(config, key, patient=True) as node:
            in_main = threading.current_thread() is threading.main_thread()
            heeded = [one for one in _SIGNALS if in_main and not _is_under_nohup(one)]
            before = {number: signal.signal(number, on_signal) for number in heeded}
            try:
                return await node.run(stop)
            finally:
                for number, handler in before.items():
                    signal.signal(number, handler)

    return wait_for(run())


def _is_under_nohup(number: int) -> bool:
    return number == signal.SIGHUP and signal.getsignal(number) is signal.SIG_IGN
