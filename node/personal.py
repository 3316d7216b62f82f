"""A member's own model: the federation's, with the tensors that a method kept for it."""

from pathlib import Path

import torch

from node.charter import Charter
from node.learning.network import Network, to_numpy
from node.learning.schema import Tensors
from node.learning.turn import PERSONAL, load_kept
from node.modelfile import model_bytes
from p2p.files import write_atomic


def write_personal(
    network: Network, charter: Charter, shared: Tensors, locker: Path, out: Path
) -> Tensors:
    """Returns its tensors. If nothing is personal, those are `shared`, and no file is written."""
    if not (own := load_kept(locker, torch.device("cpu")).get(PERSONAL)):
        return shared
    tensors = {**shared, **{name: to_numpy(tensor) for name, tensor in own.items()}}
    out.parent.mkdir(exist_ok=True)
    write_atomic(out, model_bytes(charter, tensors | network.read(network.schema.frozen), {}))
    return tensors
