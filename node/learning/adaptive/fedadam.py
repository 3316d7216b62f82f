"""FedAdam: v = β₂ · v + (1 − β₂) · Δ²."""

from node.learning.adaptive import BETA_2, Adaptive


def fedadam(strength: float) -> Adaptive:
    return Adaptive(strength, lambda variance, square: BETA_2 * variance + (1 - BETA_2) * square)
