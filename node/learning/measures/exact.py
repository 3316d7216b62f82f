"""Shapley values from every coalition."""

from incentives.shapley import Vector, exact_shapley
from node.errors import ConfigError
from node.learning.scoring import Match
from node.settings import MAX_EXACT_UPDATES


def exact(match: Match) -> Vector:
    if match.players > MAX_EXACT_UPDATES:
        raise ConfigError(f"exact takes at most {MAX_EXACT_UPDATES} updates, not {match.players}")
    return exact_shapley(match.players, match.worth)
