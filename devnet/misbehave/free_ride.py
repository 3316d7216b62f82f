"""Submits the model unchanged, and asks to be paid for it."""

from devnet.misbehave.cheat import Cheat, scaled_site
from node.chain.records import Round
from node.learning.model.codec import Model


class FreeRide(Cheat):
    site_type = scaled_site(0)

    def make_update(self, round_: Round, base: Model) -> bytes:
        return self.update_of(base, 0 * self.flat(base.tensors))
