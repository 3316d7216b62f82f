"""What all updates gain, less what they would without each."""

import numpy as np

from incentives.shapley import Vector
from node.learning.valuation.game import Game


def leave_one_out(game: Game) -> Vector:
    everyone = frozenset(range(game.players))
    return np.array([game.gain - game.worth(everyone - {player}) for player in sorted(everyone)])
