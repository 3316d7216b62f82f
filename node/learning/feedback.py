"""Error feedback: what compression leaves out of one update goes into the member's next."""

import math
from pathlib import Path

import numpy as np
import torch

from node.learning.codec import difference, write_update
from node.learning.compression import Layout
from node.learning.network import to_numpy, to_torch
from node.learning.schema import Schema, Tensors
from node.learning.turn import load_kept, save_kept


def with_feedback(
    schema: Schema, base: Tensors, trained: Tensors, layout: Layout, locker: Path | None
) -> bytes:
    kept = load_kept(locker, torch.device("cpu"))
    unsent = kept.setdefault("unsent", {})
    wanted = {**trained, **{name: trained[name] + to_numpy(rest) for name, rest in unsent.items()}}
    sent = difference(schema, base, wanted, layout)
    if all(map(math.isfinite, sent.scales.values())):  # A NaN must not be carried forward.
        for name, scale in sent.scales.items():
            change = (wanted[name] - base[name]).astype(np.float32)
            levels = sent.levels[name].ravel()[:].reshape(change.shape)
            unsent[name] = to_torch(change - np.float32(scale) * levels)
        save_kept(locker, kept)
    return write_update(schema, sent, trained, layout)
