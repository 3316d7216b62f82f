"""MOON (Li et al., 2021): a contrastive loss, of weight μ, draws each sample's representation
towards the base model's and away from that of the member's last model.

A representation is the input of the last linear layer.
"""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, softplus

from node.errors import ConfigError
from node.learning.training.local_round import LocalRound, Train

TEMPERATURE = 0.5


def moon(local: LocalRound, train: Train, mu: float) -> None:
    if "moon" in local.kept:
        _train_between(local, train, mu)
    else:
        train()
    local.kept["moon"] = local.read(local.start)


def contrast(own: Tensor, towards: Tensor, away: Tensor) -> Tensor:
    near, far = (cosine_similarity(own, other, dim=-1) for other in (towards, away))
    return softplus((far - near) / TEMPERATURE).mean()


def _train_between(local: LocalRound, train: Train, mu: float) -> None:
    seen: list[Tensor] = []
    calls: list[tuple[Any, Any]] = []
    with local.last_linear().register_forward_pre_hook(lambda _, given: seen.append(given[0])):
        others = deepcopy(local.model).eval(), deepcopy(local.model).eval()  # With that hook.
        others[1].load_state_dict(local.kept["moon"], strict=False)

        def penalty() -> Tensor:
            if not (calls and seen):
                raise ConfigError("moon needs a forward() that calls the model itself")
            found, (positional, named) = [seen[-1]], calls.pop()
            with torch.no_grad():
                for other in others:
                    other(*positional, **named)
                    found.append(seen[-1])
            seen.clear()
            return mu * contrast(*found)

        with local.model.register_forward_pre_hook(
            lambda _, *call: calls.append(call), with_kwargs=True
        ):
            local.penalties.append(penalty)
            train()
            local.penalties.pop()
