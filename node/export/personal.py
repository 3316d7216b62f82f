"""A member's own model: the federation's, with the tensors that a method kept for it."""

from pathlib import Path

import torch

from node.export.model_file import model_bytes
from node.learning.model.network import Network, to_numpy
from node.learning.model.schema import Tensors
from node.learning.training.local_round import PERSONAL, load_kept
from node.storage.charter import Charter
from p2p.files import write_atomic


def write_personal(
    network: Network, charter: Charter, shared: Tensors, state_file: Path, out: Path
) -> Tensors:
    """Returns its tensors. If nothing is personal, those are `shared`, and no file is written."""
    if not (own := load_kept(state_file, torch.device("cpu")).get(PERSONAL)):
        return shared
    tensors = {**shared, **{name: to_numpy(tensor) for name, tensor in own.items()}}
    out.parent.mkdir(exist_ok=True)
    write_atomic(out, model_bytes(charter, tensors | network.read(network.schema.frozen), {}))
    return tensors
