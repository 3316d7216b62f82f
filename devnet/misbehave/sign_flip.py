"""Trains honestly, then submits the opposite change."""

from devnet.misbehave.cheat import Cheat, scaled_site
from node.chain.records import Round
from node.learning.model.codec import Model


class SignFlip(Cheat):
    site_type = scaled_site(-1)

    def make_update(self, round_: Round, base: Model) -> bytes:
        return self.update_of(base, -self.honest_change(round_, base))
