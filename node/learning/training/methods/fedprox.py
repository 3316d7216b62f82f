"""FedProx (Li et al., 2020): adds μ/2 · ‖θ − base‖² to the loss."""

from node.learning.training.local_round import LocalRound, Train


def fedprox(local: LocalRound, train: Train, mu: float) -> None:
    local.penalties.append(lambda: mu / 2 * local.distance())
    train()
    local.penalties.pop()
