"""Spreads the classifier's class vectors apart, after FedAwS (Yu et al., 2020).

The penalty is the strength times the sum, over pairs of classes, of their squared positive cosine.
"""

import torch
from torch.nn.functional import normalize

from node.learning.turn import Train, Turn


def spread(turn: Turn, train: Train, strength: float) -> None:
    classifier = turn.last_linear()
    turn.penalties.append(lambda: strength * crowding(classifier.weight))
    train()
    turn.penalties.pop()


def crowding(vectors: torch.Tensor) -> torch.Tensor:
    units = normalize(vectors)
    return (units @ units.T).triu(1).relu().square().sum()
