"""The losses that trees are boosted on, with the same bits on any machine.

Maths libraries round `exp` and `log` differently, so no tree depends on them.
"""

import math
from decimal import Context, Decimal

import numpy as np

from node.learning.model.schema import Array

MAX_RESIDUAL = 16.0
"""In deviations of the label. A row that is further off pulls no harder."""
RAREST = 1e-4
_LN2 = 0.6931471805599453
_TAYLOR = [1 / math.factorial(power) for power in reversed(range(9))]
_EXACT = Context(prec=20)


def targets_of(labels: Array, outputs: int) -> Array:
    """A row for each margin: the label itself, or whether it is that margin's class."""
    if outputs == 1:
        return labels.astype(np.float64).reshape(1, -1)
    return np.asarray(labels == np.arange(outputs == 2, outputs)[:, None], np.float64)


def intercepts_for(means: Array, outputs: int) -> Array:
    """The margins that fit targets of these means."""
    if outputs == 1:
        return means.clip(-MAX_RESIDUAL, MAX_RESIDUAL)
    shares = means.clip(RAREST, 1 - RAREST)
    odds = shares / (1 - shares) if outputs == 2 else shares
    return np.array([float(_EXACT.ln(Decimal(one))) for one in odds.tolist()])


def derivatives(margins: Array, targets: Array, outputs: int) -> tuple[Array, Array]:
    """The first and second, as XGBoost 3.5 takes them for squared error, log loss and softmax."""
    if outputs == 1:
        return (margins - targets).clip(-MAX_RESIDUAL, MAX_RESIDUAL), np.ones_like(margins)
    if outputs == 2:
        chances = 1 / (1 + _exp(-margins))
        return chances - targets, chances * (1 - chances)
    powers = _exp(margins - margins.max(axis=0))
    chances = powers / np.add.accumulate(powers)[-1]
    return chances - targets, np.abs(chances - targets)


def mean_loss(margins: Array, targets: Array, outputs: int) -> float:
    """It only scales scores, so its last bits may differ."""
    if outputs == 1:
        return float(np.square(margins - targets).mean() / 2)
    normaliser = np.logaddexp(0, margins[0]) if outputs == 2 else np.logaddexp.reduce(margins)
    return float((normaliser - (margins * targets).sum(axis=0)).mean())


def _exp(values: Array) -> Array:
    """To nine digits."""
    values = values.clip(-50, 50)
    doublings = np.rint(values / _LN2)
    return np.asarray(
        np.ldexp(np.polyval(_TAYLOR, values - doublings * _LN2), doublings.astype(int))
    )
