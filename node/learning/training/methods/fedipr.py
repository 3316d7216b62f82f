"""FedIPR (Li et al., 2022): each member embeds a secret watermark in the weights.

The paper adds a hinge loss to training. Here the member takes that loss's step once, afterwards,
and makes it longer by as much as the mean will shorten it.
"""

import torch

from node.learning.model.network import to_numpy
from node.learning.model.watermark import Watermark
from node.learning.training.local_round import LocalRound, Train


def fedipr(local: LocalRound, train: Train, most: float) -> None:
    """The watermark's step is at `most` that share of the update's length."""
    train()
    start = torch.cat([local.start[name].flatten().float() for name in local.parameters])
    mark, context = Watermark(local.context.proof, len(start)), local.context
    step = torch.from_numpy(mark.step(to_numpy(start))).to(start)
    step *= sum(context.weights) / context.weight
    with torch.no_grad():
        step *= min(1.0, most * float(local.distance().sqrt()) / (float(step.norm()) or 1.0))
        parts = step.split([own.numel() for own in local.parameters.values()])
        for own, part in zip(local.parameters.values(), parts, strict=True):
            own += part.view_as(own)
