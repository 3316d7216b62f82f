"""IFCA (Ghosh et al., 2020): the federation has several models, and each member trains the one
with the lowest loss on its data."""

from collections.abc import Callable
from typing import Any

import torch

from node.errors import ConfigError
from node.learning.training.local_round import LocalRound, Train


class Clusters(torch.nn.Module):
    """`count` models from `build`. It answers with the one that `choice` names."""

    choice: torch.Tensor

    def __init__(self, build: Callable[[], torch.nn.Module], count: int) -> None:
        super().__init__()
        self.models = torch.nn.ModuleList(build() for _ in range(count))
        self.register_buffer("choice", torch.zeros((), dtype=torch.long))

    def forward(self, *positional: Any, **named: Any) -> Any:
        return self.models[int(self.choice)](*positional, **named)


def ifca(local: LocalRound, train: Train) -> None:
    """Members first choose by chance, since one untrained model would look best to all."""
    if not isinstance(model := local.model, Clusters):
        raise ConfigError("ifca needs build_model() to return fedledger.Clusters(build, count)")

    def loss_of(choice: int) -> float:
        model.choice.fill_(choice)
        return local.mean_loss()

    with local.personal(["choice"]):
        choices = range(len(model.models))
        is_first = local.context.round == 1
        model.choice.fill_(
            int(torch.randint(len(choices), ())) if is_first else min(choices, key=loss_of)
        )
        train()
