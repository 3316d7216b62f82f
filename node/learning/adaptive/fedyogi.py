"""FedYogi: v = v − (1 − β₂) · Δ² · sign(v − Δ²)."""

import numpy as np

from node.learning.adaptive import BETA_2, Adaptive


def fedyogi(strength: float) -> Adaptive:
    return Adaptive(
        strength,
        lambda variance, square: variance - (1 - BETA_2) * square * np.sign(variance - square),
    )
