"""Ditto (Li et al., 2021): beside its update, a member trains a whole model of its own, which a
proximal term of this strength holds near the federation's."""

from node.learning.methods.fedprox import fedprox
from node.learning.turn import Train, Turn


def ditto(turn: Turn, train: Train, strength: float) -> None:
    train()
    with turn.personal(turn.start):
        fedprox(turn, train, strength)
