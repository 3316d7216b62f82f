"""Error feedback: what compression leaves out of one update goes into the member's next."""

import math
from pathlib import Path

import numpy as np
import torch

from node.learning.model.codec import difference, write_update
from node.learning.model.compression import Layout
from node.learning.model.network import to_numpy, to_torch
from node.learning.model.schema import Schema, Tensors
from node.learning.training.local_round import load_kept, save_kept


def with_feedback(
    schema: Schema, base: Tensors, trained: Tensors, layout: Layout, state_file: Path | None
) -> bytes:
    kept = load_kept(state_file, torch.device("cpu"))
    unsent = kept.setdefault("unsent", {})
    wanted = {**trained, **{name: trained[name] + to_numpy(rest) for name, rest in unsent.items()}}
    sent = difference(schema, base, wanted, layout)
    if all(map(math.isfinite, sent.scales.values())):  # A NaN must not be carried forward.
        for name, scale in sent.scales.items():
            change = (wanted[name] - base[name]).astype(np.float32)
            levels = sent.levels[name].ravel()[:].reshape(change.shape)
            unsent[name] = to_torch(change - np.float32(scale) * levels)
        save_kept(state_file, kept)
    return write_update(schema, sent, trained, layout)
