"""The privacy of DP-SGD when one sample is replaced by another.

With sampling rate q and noise σ, the worst pair of outputs of one step is
P = (1 − q)·N(0, σ²) + q·N(1, σ²) and Q = (1 − q)·N(0, σ²) + q·N(−1, σ²) (Koskela et al., 2020).
Their privacy loss distribution is put on a grid and composed by FFT. Every rounding and
truncation errs towards a larger ε.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]

NOISE_RANGE = (0.05, 1e7)
PRECISION = 1e-3
_erfc = np.frompyfunc(math.erfc, 1, 1)


@lru_cache(maxsize=1024)
def noise_for(epsilon: float, delta: float, rate: float, steps: int) -> float:
    """The least multiplier with which `steps` spend no more than (ε, δ)."""
    return _least(
        lambda noise: _delta_curve(noise, rate, steps, epsilon)(epsilon) <= delta, *NOISE_RANGE
    )


def epsilon_of(noise: float, delta: float, rate: float, steps: int, at_most: float) -> float:
    """What `steps` spend, given that it is `at_most` so much."""
    curve = _delta_curve(noise, rate, steps, at_most)
    return _least(lambda epsilon: curve(epsilon) <= delta, at_most * 1e-6, at_most)


def _least(suffices: Callable[[float], bool], low: float, high: float) -> float:
    while high > low * (1 + PRECISION):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return high


def _delta_curve(noise: float, rate: float, steps: int, epsilon: float) -> Callable[[float], float]:
    """δ as a function of ε, on a grid that suits values up to `epsilon`."""
    half = 2 ** min(max(math.ceil(math.log2(64 * math.sqrt(steps))), 10), 18) - 1
    losses = np.linspace(-1, 1, 2 * half + 1) * min(4 * epsilon, epsilon + 20)
    step, total = _one_step(losses, noise, rate), np.zeros(len(losses))
    total[half] = 1
    for bit in f"{steps:b}":
        total = _composed(total, total)
        total = _composed(total, step) if bit == "1" else total
    # What is missing from the total has an infinite loss.
    return lambda at: 1 - float(total @ np.exp(np.minimum(at - losses, 0)))


def _one_step(losses: Floats, noise: float, rate: float) -> Floats:
    """P's mass at each loss. Mass between two is split so that Q's is kept too, which gives a pair
    that is no more private than the true one (Doroshenko et al., 2022)."""
    with np.errstate(over="ignore"):
        odds = (1 - rate) / rate * math.exp(0.5 / noise**2) * np.sinh(losses / 2)
    outputs = noise**2 * (losses / 2 + np.arcsinh(odds))

    def above(mean: float) -> Floats:
        return np.asarray(_erfc((outputs - mean) / (noise * math.sqrt(2))), np.float64) / 2

    absent = (1 - rate) * above(0)
    p_above, q_above = absent + rate * above(1), absent + rate * above(-1)
    p, q = -np.diff(p_above), -np.diff(q_above)
    upper = (p - q * np.exp(losses[:-1])) / -math.expm1(losses[0] - losses[1])
    upper = upper.clip(0, p.clip(0))
    return np.asarray(np.append(p - upper, 0) + np.insert(upper, 0, 1 - p_above[0]))


def _composed(first: Floats, second: Floats) -> Floats:
    """Losses below the grid move up to it, and those above it are dropped."""
    size, half = len(first), len(first) // 2
    sums = np.fft.irfft(np.fft.rfft(first, 2 * size + 2) * np.fft.rfft(second, 2 * size + 2))
    sums[half] += sums[:half].sum()
    return sums[half : half + size]
