"""GTG-Shapley (Liu et al., 2022): guided, truncated permutations, the same on every validator."""

from functools import cache

import numpy as np

from incentives.shapley import Vector
from node.learning.valuation.game import Game

TRUNCATION = 0.001
"""A permutation stops once the rest could add less than this share of the whole gain."""
SETTLED = 0.05
MOST_SWEEPS = 8


def gtg(game: Game) -> Vector:
    """Each update leads one permutation a sweep, until a sweep hardly moves the estimate."""
    random, worth = np.random.default_rng(0), cache(game.worth)
    totals, values = np.zeros(game.players), np.zeros(game.players)
    for sweep in range(1, MOST_SWEEPS + 1):
        for first in range(game.players):
            joined, before = frozenset[int](), 0.0
            for player in dict.fromkeys([first, *random.permutation(game.players).tolist()]):
                if abs(game.gain - before) <= TRUNCATION * abs(game.gain):
                    break
                joined |= {player}
                totals[player] += worth(joined) - before
                before = worth(joined)
        last, values = values, totals / (sweep * game.players)
        if np.abs(values - last).sum() <= SETTLED * np.abs(values).sum():
            break
    return values
