"""Submits Gaussian noise, of `strength` times the model's norm."""

from devnet.misbehave.cheat import Cheat
from node.chain.ledger import Round
from node.learning.codec import Model


class Noise(Cheat):
    default_strength = 0.5

    def make_update(self, round_: Round, base: Model) -> bytes:
        return self.update_of(base, self.noise_like(round_, self.flat(base.tensors)))
