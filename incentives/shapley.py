"""Shapley values of the game v(S) = L(θ) − L(θ + Σ_{i∈S} dᵢ).

For a smooth loss the value is close to the Aumann–Shapley path integral
φᵢ = −dᵢ · ∫₀¹ ∇L(θ + t·Σdⱼ) dt, and equal to it for a quadratic one.
"""

import math
from collections.abc import Callable
from functools import cache
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.floating]

POINTS = (2, 4, 8)
TOLERANCE = 0.02


@cache
def quadrature(points: int) -> tuple[Vector, Vector]:
    """Gauss–Legendre's nodes and weights from 0 to 1."""
    nodes, weights = np.polynomial.legendre.leggauss(points)
    return (nodes + 1) / 2, weights / 2


def path_shapley(slopes: Callable[[Vector, Vector], Vector], gain: float) -> Vector:
    """Integrate by Gauss–Legendre, with more points while the values miss `gain`, which is v(N).

    `slopes(ts, weights)` is every player's dᵢ · Σ weight · ∇L(t), with each t along the path.
    """
    for points in POINTS:
        values = -slopes(*quadrature(points))
        if abs(values.sum() - gain) <= TOLERANCE * np.abs(values).sum():
            break
    return values


def exact_shapley(players: int, worth: Callable[[frozenset[int]], float]) -> Vector:
    """The definition, over all 2ⁿ coalitions."""
    table = {
        coalition: worth(coalition)
        for size in range(players + 1)
        for coalition in map(frozenset, combinations(range(players), size))
    }
    values = np.zeros(players)
    for coalition, value in table.items():
        for player in coalition:
            orders = players * math.comb(players - 1, len(coalition) - 1)
            values[player] += (value - table[coalition - {player}]) / orders
    return values
