"""The peers of one worker share an indexer, and a thread to compute on."""

import asyncio
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import override

from node.chain.client import Client
from node.chain.indexer import Indexer
from node.chain.locator import Locator
from node.system.concurrency import at_most

BUSY_SECONDS = 1.0


class SharedIndexer(Indexer):
    def __init__(self, client: Client, locator: Locator) -> None:
        super().__init__(client, locator)
        self._thread = ThreadPoolExecutor(1)
        self._idle, self._jobs = asyncio.Event(), 0
        self._idle.set()
        self._running: tuple[int, float] | None = None

    def long_job(self, seconds: float) -> traceback.StackSummary | None:
        """Where the current job is, if it has taken that long."""
        if (running := self._running) and time.monotonic() > running[1] + seconds:
            return traceback.extract_stack(sys._current_frames()[running[0]])
        return None

    def _timed[T](self, job: Callable[[], T]) -> T:
        self._running = (threading.get_ident(), time.monotonic())
        try:
            return job()
        finally:
            self._running = None

    async def compute[T](self, job: Callable[[], T]) -> T:
        self._jobs += 1
        self._idle.clear()
        try:
            return await asyncio.wrap_future(self._thread.submit(self._timed, job))
        finally:
            self._jobs -= 1
            if not self._jobs:
                self._idle.set()

    @override
    async def _rest(self, seconds: float) -> None:
        """While the phase waits for work in this process, news is unlikely."""
        await super()._rest(seconds)
        await at_most(BUSY_SECONDS, self._idle.wait())
