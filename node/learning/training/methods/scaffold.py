"""SCAFFOLD (Karimireddy et al., 2020), option II: gradients are corrected by c − cᵢ.

With changes scaled to one number of steps, as in FedNova, the last global step is −c times those
steps and the learning rate. So c need not travel.
"""

import torch

from node.learning.training.local_round import LocalRound, Train
from node.learning.training.methods.fednova import step_ratio


def scaffold(local: LocalRound, train: Train) -> None:
    kept, names, start = local.kept, local.parameters, local.start
    last, reach = kept["scaffold"]["turn"].tolist() if "scaffold" in kept else (-1, 0)
    if last == local.context.round - 1:
        kept["correction"] = {
            name: (kept["base"][name] - start[name]) / reach - kept["control"][name]
            for name in names
        }
    elif last != local.context.round:  # A round that is tried again keeps its correction.
        kept["correction"] = {name: torch.zeros_like(start[name]) for name in names}
    correction, steps = kept["correction"], local.steps
    local.penalties.append(lambda: local.inner_product(correction))
    train()
    local.penalties.pop()
    reach, ratio = (local.steps - steps) * local.settings.learning_rate, step_ratio(local.context)
    kept["control"] = {
        name: (start[name] - own) / reach - correction[name]
        for name, own in local.read(names).items()
    }
    kept["base"] = {name: start[name] for name in names}
    kept["scaffold"] = {"turn": torch.tensor([local.context.round, reach * ratio])}
    local.scale_change(ratio)
