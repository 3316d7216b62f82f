"""Error feedback: what compression leaves out of one update goes into the member's next."""

import numpy as np
import torch

from node.learning.model.codec import difference, write_update
from node.learning.model.compression import Layout
from node.learning.model.network import to_numpy, to_torch
from node.learning.model.schema import Schema, Tensors
from node.learning.training.local_round import RoundContext, load_kept, save_kept


def with_feedback(
    schema: Schema, base: Tensors, trained: Tensors, layout: Layout, context: RoundContext
) -> bytes:
    """A remainder is used only once the chain has counted its update. That of an update which
    came too late would be training that no privacy budget has paid for."""
    kept = load_kept(context.state_file, torch.device("cpu"))
    if "pending" in kept and kept["pending-for"]["update"] <= context.submitted:
        kept["unsent"] = kept["pending"]
    carried = {
        name: trained[name] + to_numpy(rest) for name, rest in kept.get("unsent", {}).items()
    }
    wanted = {**trained, **carried}
    sent = difference(schema, base, wanted, layout)
    kept["pending"], kept["pending-for"] = {}, {"update": torch.tensor(context.submitted + 1)}
    for name, scale in sent.scales.items():
        change = (wanted[name] - base[name]).astype(np.float32)
        levels = sent.levels[name].ravel()[:].reshape(change.shape)
        kept["pending"][name] = to_torch(change - np.float32(scale) * levels)
    save_kept(context.state_file, kept)
    return write_update(schema, sent, trained, layout)
