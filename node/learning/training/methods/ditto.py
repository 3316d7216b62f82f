"""Ditto (Li et al., 2021): beside its update, a member trains a whole model of its own, which a
proximal term of weight μ holds near the federation's."""

from node.learning.training.local_round import LocalRound, Train
from node.learning.training.methods.fedprox import fedprox


def ditto(local: LocalRound, train: Train, mu: float) -> None:
    train()
    with local.personal(local.start):
        fedprox(local, train, mu)
