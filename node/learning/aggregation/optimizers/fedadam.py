"""FedAdam: v = β₂ · v + (1 − β₂) · Δ²."""

from node.learning.aggregation.optimizers import BETA_2, Adaptive


def fedadam(rate: float) -> Adaptive:
    return Adaptive(rate, lambda variance, square: BETA_2 * variance + (1 - BETA_2) * square)
