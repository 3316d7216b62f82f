"""Shapley values by the path integral: two gradient passes, however many updates there are."""

from incentives.shapley import Vector, path_shapley
from node.learning.scoring import Match


def path_integral(match: Match) -> Vector:
    return path_shapley(match.slopes, match.gain)
