"""The public API is synchronous."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import uvloop


def wait_for[T](work: Coroutine[Any, Any, T]) -> T:
    """Also works where a loop is already running, as in a notebook."""
    if asyncio._get_running_loop() is None:
        return uvloop.run(work)
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(lambda: uvloop.run(work)).result()
