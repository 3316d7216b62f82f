"""Boosted trees as a torch module, so that they are stored, tested and used as any model is."""

import torch
from torch import Tensor

from node.config.settings import Settings
from node.errors import ConfigError, TaskError
from node.learning.model.network import Network
from node.learning.trees.ensemble import Columns, Ensemble

MAX_DEPTH = 10
MAX_LEAVES = 1 << 24


class Forest(torch.nn.Module):
    """Its parameters are the leaves. It gives a number, or a logit for each class."""

    def __init__(self, columns: Columns, depth: int, capacity: int) -> None:
        super().__init__()
        if not (1 <= depth <= MAX_DEPTH and 0 < capacity * columns.margins << depth <= MAX_LEAVES):
            raise TaskError(
                f"a forest has a depth of 1 to {MAX_DEPTH}, and room for 1 to {MAX_LEAVES:,} "
                f"leaves in all; not depth {depth} and capacity {capacity}"
            )
        tensors = Ensemble.empty(columns, depth, capacity).tensors
        self.leaves = torch.nn.Parameter(torch.tensor(tensors.pop("leaves")))
        for name, array in tensors.items():
            self.register_buffer(name, torch.tensor(array))

    @property
    def ensemble(self) -> Ensemble:
        return Ensemble.read({name: one.cpu().numpy() for name, one in self.state_dict().items()})

    def forward(self, inputs: Tensor) -> Tensor:
        ensemble = self.ensemble
        margins = torch.from_numpy(ensemble.margins_of(inputs.cpu().numpy()).T).to(inputs)
        is_binary = ensemble.columns.outputs == 2
        return torch.hstack([torch.zeros_like(margins), margins]) if is_binary else margins


def check_forest(network: Network, settings: Settings) -> None:
    if isinstance(network.module, Forest) != (settings.trees > 0):
        raise ConfigError(
            "a model of boosted trees needs trees above 0, and no other model takes that setting; "
            "`fedledger init --trees` makes such a task"
        )
    if settings.trees and network.task.hook("load_shared"):
        raise ConfigError("trees are scored on the members' hold-outs; remove load_shared()")
