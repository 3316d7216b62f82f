"""Hands freed memory back to the system."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def trimmed(wanted: bool) -> Iterator[None]:
    """glibc keeps freed memory for the thread that had it, which costs a model's size or so."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if wanted else None
    if trim:
        trim(0)
    yield
    if trim:
        trim(0)
