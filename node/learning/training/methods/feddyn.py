"""FedDyn (Acar et al., 2021): adds α/2 · ‖θ − base‖² − ⟨h, θ⟩ to the loss, where h is −α times
the sum of the member's changes so far.

The paper's server adds the sum of all mean changes to each one, which is Nesterov's step with a
momentum of 1. So it needs no code, and with less momentum h forgets as fast as that sum does.
"""

import torch

from node.learning.training.local_round import LocalRound, Train
from node.learning.training.methods.fedprox import fedprox


def feddyn(local: LocalRound, train: Train, alpha: float) -> None:
    kept, names, now = local.kept, local.parameters, local.context.round
    if "feddyn" not in kept:
        kept["linear"] = {name: torch.zeros_like(local.start[name]) for name in names}
    elif kept["feddyn"]["round"] != now:  # A round that is tried again keeps its linear term.
        kept["linear"] = {name: local.settings.momentum * h for name, h in kept["h"].items()}
    linear = kept["linear"]
    local.penalties.append(lambda: -local.inner_product(linear))
    fedprox(local, train, alpha)
    local.penalties.pop()
    trained = local.read(names).items()
    kept["h"] = {name: linear[name] - alpha * (own - local.start[name]) for name, own in trained}
    kept["feddyn"] = {"round": torch.tensor(now)}
