"""Submits the model unchanged, and asks to be paid for it."""

from devnet.misbehave.cheat import Cheat
from node.chain.records import Round
from node.learning.model.codec import Model


class FreeRide(Cheat):
    def make_update(self, round_: Round, base: Model) -> bytes:
        return self.update_of(base, 0 * self.flat(base.tensors))
