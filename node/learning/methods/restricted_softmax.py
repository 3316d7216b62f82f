"""A softmax over the classes that a member holds, so that absent ones get no gradient."""

import numpy as np
import torch

from node.errors import ConfigError
from node.learning.turn import Train, Turn


def restricted_softmax(turn: Turn, train: Train) -> None:
    if turn.samples.classes is None:
        raise ConfigError("restricted-softmax needs one class a sample")
    held = torch.from_numpy(np.unique(turn.samples.classes))

    def restrict(logits: torch.Tensor) -> torch.Tensor:
        absent = ~torch.isin(torch.arange(logits.shape[1]), held)
        return logits.masked_fill(absent.to(logits.device), -torch.inf)

    turn.logit_maps.append(restrict)
    train()
    turn.logit_maps.pop()
