"""An update's cosine with the aggregate, times its author's reputation and share of the weight.

It uses no validation data (after Xu et al., 2021).
"""

import numpy as np

from incentives.shapley import Vector
from node.learning.scoring import Match


def cosine_reputation(match: Match) -> Vector:
    return np.asarray(match.cosines() * match.reputations * match.shares)
