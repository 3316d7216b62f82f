"""Trains honestly, then multiplies its change by `strength`."""

from devnet.misbehave.cheat import Cheat
from node.chain.records import Round
from node.learning.model.codec import Model


class Scale(Cheat):
    default_strength = 10

    def make_update(self, round_: Round, base: Model) -> bytes:
        return self.update_of(base, self.strength * self.honest_change(round_, base))
