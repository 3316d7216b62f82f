"""A softmax over the classes that a member holds, so that absent ones get no gradient."""

import numpy as np
import torch

from node.errors import ConfigError
from node.learning.training.local_round import LocalRound, Train


def restricted_softmax(local: LocalRound, train: Train) -> None:
    if local.samples.classes is None:
        raise ConfigError("restricted-softmax needs one class a sample")
    held = torch.from_numpy(np.unique(local.samples.classes))

    def restrict(logits: torch.Tensor) -> torch.Tensor:
        absent = ~torch.isin(torch.arange(logits.shape[1]), held)
        return logits.masked_fill(absent.to(logits.device), -torch.inf)

    local.logit_maps.append(restrict)
    train()
    local.logit_maps.pop()
