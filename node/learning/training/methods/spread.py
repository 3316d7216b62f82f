"""Spreads the classifier's class vectors apart, after FedAwS (Yu et al., 2020).

The penalty is `coefficient` times the sum, over pairs of classes, of their squared positive cosine.
"""

import torch
from torch.nn.functional import normalize

from node.learning.training.local_round import LocalRound, Train


def spread(local: LocalRound, train: Train, coefficient: float) -> None:
    classifier = local.last_linear()
    local.penalties.append(lambda: coefficient * crowding(classifier.weight))
    train()
    local.penalties.pop()


def crowding(vectors: torch.Tensor) -> torch.Tensor:
    units = normalize(vectors)
    return (units @ units.T).triu(1).relu().square().sum()
