"""Inner-product manipulation (Xie et al., 2020): the coalition's mean, times −`strength`.

Each adds a little noise of its own, so that no two updates are the same.
"""

from devnet.misbehave.cheat import Cheat
from node.chain.records import Round
from node.learning.model.codec import Model


class Ipm(Cheat):
    default_strength = 2
    pools_updates = True

    def make_update(self, round_: Round, base: Model) -> bytes:
        reversed_ = -self.strength * self.coalition_changes(round_, base).mean(axis=0)
        return self.update_of(base, self.disguised(round_, reversed_))
