"""Reweighing (Kamiran and Calders, 2012): samples are weighted so that, among the member's own,
the class is independent of the group."""

import torch
from torch import Tensor

from node.errors import ConfigError
from node.learning.data.samples import target_of
from node.learning.training.local_round import LocalRound, Train


def reweighing(local: LocalRound, train: Train) -> None:
    if local.samples.classes is None or (groups := local.groups) is None:
        raise ConfigError("reweighing needs one class a sample, and the task's groups()")
    known = torch.cat([groups(batch).long() for batch, _ in local.samples.chunks(1024)])
    weights = weights_for(known + 1, torch.from_numpy(local.samples.classes))

    def weigh(logits: Tensor) -> Tensor:
        """Keeps their values, and scales their gradients."""
        own = weights.to(logits)[groups(local.batch).long() + 1, target_of(local.batch).long()]
        return logits.detach().lerp(logits, own[:, None])

    local.logit_maps.append(weigh)
    train()
    local.logit_maps.pop()


def weights_for(groups: Tensor, classes: Tensor) -> Tensor:
    """P(group) · P(class) / P(group, class)."""
    counts = torch.zeros(int(groups.max()) + 1, int(classes.max()) + 1)
    counts.index_put_((groups, classes), torch.ones(()), accumulate=True)
    return counts.sum(1, keepdim=True) * counts.sum(0) / (len(groups) * counts.clamp(min=1))
