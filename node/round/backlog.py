"""Under a quorum, a member's training outlasts the rounds that close without it."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any


class Backlog:
    """Holds one update, from the start of its training until the chain has registered it."""

    def __init__(self) -> None:
        self._job: asyncio.Task[bytes] | None = None
        self._submitted = 0

    def begin(
        self, submitted: int, train: Callable[[], Coroutine[Any, Any, bytes]]
    ) -> asyncio.Future[bytes]:
        """`submitted` counts the registered updates. Cancelling the result stops nothing."""
        job = self._job
        has_failed = job and job.done() and (job.cancelled() or job.exception())
        if job is None or has_failed or submitted != self._submitted:
            job = self._job = asyncio.create_task(train())
            self._submitted = submitted
        return asyncio.shield(job)

    def close(self) -> None:
        if self._job:
            self._job.cancel()
