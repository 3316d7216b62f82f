"""Running a peer's loops side by side."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Executor
from contextlib import suppress
from typing import Any, Protocol


class Compute(Protocol):
    """Runs a job off the event loop."""

    async def __call__[T](self, job: Callable[[], T]) -> T: ...


def computing_on(executor: Executor) -> Compute:
    async def compute[T](job: Callable[[], T]) -> T:
        return await asyncio.wrap_future(executor.submit(job))

    return compute


async def race(*work: Coroutine[Any, Any, object]) -> None:
    """Run all until the first ends, stop the others, and raise what the first raised."""
    tasks = [asyncio.create_task(one) for one in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()


async def at_most(seconds: float, work: Coroutine[Any, Any, object]) -> None:
    """Give up on `work` after that long."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await work
