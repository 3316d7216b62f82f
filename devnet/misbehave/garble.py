"""Against trees: falsifies its histograms, and submits an honest update so as to keep its score."""

from devnet.misbehave.cheat import Cheat
from node.learning.model.schema import Array
from node.learning.trees.growth import Level, Question
from node.learning.trees.site import Site


class _Site(Site):
    def answer(self, question: Question) -> Array:
        own = super().answer(question)
        return self.random.permutation(own) if isinstance(question, Level) else own


class Garble(Cheat):
    site_type = _Site
