"""The kinds of model that a federation can train."""

from node.round.families.interface import ModelFamily
from node.round.families.networks import Networks
from node.round.families.trees import BoostedTrees
from node.storage.charter import Charter


def family_of(charter: Charter) -> ModelFamily:
    return BoostedTrees(charter) if charter.settings.trees else Networks(charter)
