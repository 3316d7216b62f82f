"""FedBN (Li et al., 2021): BatchNorm layers, statistics included, are each member's own."""

from torch.nn.modules.batchnorm import _BatchNorm

from node.errors import ConfigError
from node.learning.training.local_round import LocalRound, Train


def fedbn(local: LocalRound, train: Train) -> None:
    layers = [layer for layer in local.model.modules() if isinstance(layer, _BatchNorm)]
    if not layers:
        raise ConfigError("fedbn needs a model with BatchNorm layers")
    with local.personal(local.names_in(layers)):
        train()
