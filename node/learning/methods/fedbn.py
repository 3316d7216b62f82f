"""FedBN (Li et al., 2021): BatchNorm layers, statistics included, are each member's own."""

from torch.nn.modules.batchnorm import _BatchNorm

from node.errors import ConfigError
from node.learning.turn import Train, Turn


def fedbn(turn: Turn, train: Train) -> None:
    layers = [layer for layer in turn.model.modules() if isinstance(layer, _BatchNorm)]
    if not layers:
        raise ConfigError("fedbn needs a model with BatchNorm layers")
    with turn.personal(turn.names_in(layers)):
        train()
