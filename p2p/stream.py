"""A blob's part that is too large to hold, read from the store a shard at a time."""

from collections.abc import Callable
from functools import lru_cache

from p2p.manifest import SHARD_BYTES


class Stream:
    def __init__(self, size: int, plain_shard: Callable[[int], bytes], readers: int = 1) -> None:
        """`readers` says at how many places it is read side by side."""
        self._size, self._shard = size, lru_cache(readers)(plain_shard)

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, span: slice) -> bytes:
        """Reading in ascending order opens each shard once."""
        start, stop, _ = span.indices(self._size)
        return b"".join(
            memoryview(self._shard(offset // SHARD_BYTES))[max(start - offset, 0) : stop - offset]
            for offset in range(
                start - start % SHARD_BYTES, stop if start < stop else 0, SHARD_BYTES
            )
        )
