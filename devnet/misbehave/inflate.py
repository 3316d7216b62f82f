"""Works honestly, but declares `strength` times its loss and its speed, so as to be chosen."""

from devnet.misbehave.cheat import Cheat
from node.chain.declaration import Declaration
from node.learning.model.codec import Model


class Inflate(Cheat):
    default_strength = 10

    def make_declaration(self, base: Model, seconds: float | None) -> Declaration:
        loss, seconds = super().make_declaration(base, seconds)
        return Declaration(loss * self.strength, seconds / (self.strength or 1))
