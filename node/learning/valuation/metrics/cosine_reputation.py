"""An update's cosine with the aggregate, times its author's reputation and share of the weight.

It uses no validation data (after Xu et al., 2021).
"""

import numpy as np

from incentives.shapley import Vector
from node.learning.valuation.game import Game


def cosine_reputation(game: Game) -> Vector:
    return np.asarray(game.cosines() * game.reputations * game.shares)
