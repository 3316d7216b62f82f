"""FedNova (Wang et al., 2020): each change is scaled to the members' mean number of steps.

Steps are taken to be in proportion to weights, so that nobody reports its own.
"""

from node.learning.training.local_round import LocalRound, RoundContext, Train


def fednova(local: LocalRound, train: Train) -> None:
    train()
    local.scale_change(step_ratio(local.context))


def step_ratio(context: RoundContext) -> float:
    """The weighted mean of the members' steps, over this member's."""
    return (
        sum(weight * weight for weight in context.weights) / sum(context.weights) / context.weight
    )
