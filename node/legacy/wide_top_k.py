"""`top-k` as charters of version 2 have it: 32-bit places, then 16-bit levels."""

import numpy as np

from node.learning.model.compression import Layout
from node.learning.model.compression.top_k import TopK
from node.learning.model.schema import Array, Schema


class WideTopK(TopK):
    def size(self, schema: Schema) -> int:
        return 6 * self.count(schema)

    def pack(self, schema: Schema, places: Array, levels: Array) -> bytes:
        return places.astype("<u4").tobytes() + levels.tobytes()

    def unpack(self, schema: Schema, data: bytes) -> tuple[Array, Array]:
        count = self.count(schema)
        places = np.frombuffer(data, "<u4", count).astype(np.int64)
        return places, np.frombuffer(data, "<i2", count, 4 * count)


def wide_top_k(share: float) -> Layout:
    return WideTopK(share, peak=32767)
