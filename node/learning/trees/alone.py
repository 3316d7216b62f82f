"""A round's trees from one member's rows, to time them and to compare the federation's with."""

from node.config.settings import Settings
from node.learning.trees.ensemble import Ensemble
from node.learning.trees.growth import grow
from node.learning.trees.site import Rows, Site


def boost_alone(base: Ensemble, rows: Rows, settings: Settings, round: int, seed: int) -> Ensemble:
    site, growth = Site(base, rows, 1.0, settings.subsample, seed), grow(base, settings, round)
    question = next(growth)
    try:
        while True:
            question = growth.send(site.answer(question))
    except StopIteration as end:
        return base.extended(end.value.intercepts, end.value.trees)
