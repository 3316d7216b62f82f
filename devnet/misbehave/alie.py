"""A little is enough (Baruch et al., 2019): the coalition's mean, less `strength` deviations.

Each adds a little noise of its own, so that no two updates are the same.
"""

from devnet.misbehave.cheat import Cheat
from node.chain.records import Round
from node.learning.model.codec import Model


class Alie(Cheat):
    default_strength = 1.5
    pools_updates = True

    def make_update(self, round_: Round, base: Model) -> bytes:
        changes = self.coalition_changes(round_, base)
        shifted = changes.mean(axis=0) - self.strength * changes.std(axis=0)
        return self.update_of(base, self.disguised(round_, shifted))
