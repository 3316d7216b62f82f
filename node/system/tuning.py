"""Every switch that reaches into the whole process. Each stays only while it is worth over 10%."""

import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


def exempt_from_collection() -> None:
    """Spare the garbage collector the millions of objects that importing torch makes.

    It would scan them again in each forked process.
    """
    gc.freeze()


@contextmanager
def trimmed_heap() -> Iterator[None]:
    """glibc keeps freed memory for the thread that had it: one more copy of a large model."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda _: None)
    trim(0)
    yield
    trim(0)


@contextmanager
def onednn_products() -> Iterator[None]:
    """Have oneDNN multiply matrices, which takes a fifth off an MLP's round on AMD's processors.

    torch's default library leaves their AVX-512 unused. It hands float32 products to oneDNN only
    together with permission to round them to bfloat16, so check `onednn_is_better` first.
    """
    import torch

    products: Any = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before, products.fp32_precision = products.fp32_precision, "bf16"
    try:
        yield
    finally:
        products.fp32_precision = before


@cache
def onednn_is_better() -> bool:
    """On Intel's processors it is a quarter slower. Those with matrix units also round, and
    validators' scores would then differ."""
    import torch

    if "AMD" not in torch.cpu.get_capabilities().get("cpu_name", ""):
        return False
    fine = torch.full((256, 256), 1 + 2.0**-14, dtype=torch.float32)
    with onednn_products(), torch.autocast("cpu", enabled=False):
        return bool((fine @ torch.ones_like(fine) > len(fine)).all())
