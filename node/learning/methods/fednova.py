"""FedNova (Wang et al., 2020): each change is scaled to the members' mean number of steps.

Steps are taken to be in proportion to weights, so that nobody reports its own.
"""

from node.learning.turn import Place, Train, Turn


def fednova(turn: Turn, train: Train) -> None:
    train()
    turn.scale_change(step_ratio(turn.place))


def step_ratio(place: Place) -> float:
    """The weighted mean of the members' steps, over this member's."""
    return sum(weight * weight for weight in place.weights) / sum(place.weights) / place.weight
