"""Honest for `strength` rounds, then flips its sign for as many, and so on."""

from devnet.misbehave.cheat import Cheat
from node.chain.records import Round
from node.learning.model.codec import Model


class OnOff(Cheat):
    default_strength = 5

    def make_update(self, round_: Round, base: Model) -> bytes:
        sign = (-1) ** ((round_.number - 1) // max(int(self.strength), 1))
        return self.update_of(base, sign * self.honest_change(round_, base))
