"""SCAFFOLD (Karimireddy et al., 2020), option II: gradients are corrected by c − cᵢ.

With changes scaled to one number of steps, as in FedNova, the last global step is −c times those
steps and the learning rate. So c need not travel.
"""

import torch

from node.learning.methods.fednova import step_ratio
from node.learning.turn import Train, Turn


def scaffold(turn: Turn, train: Train) -> None:
    kept, names, start = turn.kept, turn.parameters, turn.start
    last, reach = kept["scaffold"]["turn"].tolist() if "scaffold" in kept else (-1, 0)
    if last == turn.place.round - 1:
        kept["correction"] = {
            name: (kept["base"][name] - start[name]) / reach - kept["control"][name]
            for name in names
        }
    elif last != turn.place.round:  # A round that is tried again keeps its correction.
        kept["correction"] = {name: torch.zeros_like(start[name]) for name in names}
    correction, steps = kept["correction"], turn.steps
    turn.penalties.append(
        lambda: torch.stack([(own * correction[name]).sum() for name, own in names.items()]).sum()
    )
    train()
    turn.penalties.pop()
    reach, ratio = (turn.steps - steps) * turn.settings.learning_rate, step_ratio(turn.place)
    kept["control"] = {
        name: (start[name] - own) / reach - correction[name]
        for name, own in turn.read(names).items()
    }
    kept["base"] = {name: start[name] for name in names}
    kept["scaffold"] = {"turn": torch.tensor([turn.place.round, reach * ratio])}
    turn.scale_change(ratio)
