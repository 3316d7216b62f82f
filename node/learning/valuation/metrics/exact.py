"""Shapley values from every coalition."""

from incentives.shapley import Vector, exact_shapley
from node.config.settings import MAX_EXACT_UPDATES
from node.errors import ConfigError
from node.learning.valuation.game import Game


def exact(game: Game) -> Vector:
    if game.players > MAX_EXACT_UPDATES:
        raise ConfigError(f"exact takes at most {MAX_EXACT_UPDATES} updates, not {game.players}")
    return exact_shapley(game.players, game.worth)
