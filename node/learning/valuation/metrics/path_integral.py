"""Shapley values by the path integral: two gradient passes, however many updates there are."""

from incentives.shapley import Vector, path_shapley
from node.learning.valuation.game import Game


def path_integral(game: Game) -> Vector:
    return path_shapley(game.slopes, game.gain)
