"""What all updates gain, less what they would without each."""

import numpy as np

from incentives.shapley import Vector
from node.learning.scoring import Match


def leave_one_out(match: Match) -> Vector:
    everyone = frozenset(range(match.players))
    return np.array([match.gain - match.worth(everyone - {player}) for player in sorted(everyone)])
