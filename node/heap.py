"""Keeps glibc from hoarding freed memory."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

_M_ARENA_MAX = -8


def share_among_threads() -> None:
    """What one thread has freed then serves the next, whichever it is."""
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_M_ARENA_MAX, 1)


@contextmanager
def trimmed(wanted: bool) -> Iterator[None]:
    """glibc keeps freed memory for the thread that had it, which costs a model's size or so."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if wanted else None
    if trim:
        trim(0)
    yield
    if trim:
        trim(0)
