"""FedYogi: v = v − (1 − β₂) · Δ² · sign(v − Δ²)."""

import numpy as np

from node.learning.aggregation.optimizers import BETA_2, Adaptive


def fedyogi(rate: float) -> Adaptive:
    return Adaptive(
        rate,
        lambda variance, square: variance - (1 - BETA_2) * square * np.sign(variance - square),
    )
