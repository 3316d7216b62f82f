"""FedProx (Li et al., 2020): adds μ/2 · ‖θ − base‖² to the loss, with μ the strength."""

from node.learning.turn import Train, Turn


def fedprox(turn: Turn, train: Train, strength: float) -> None:
    turn.penalties.append(lambda: strength / 2 * turn.distance())
    train()
    turn.penalties.pop()
