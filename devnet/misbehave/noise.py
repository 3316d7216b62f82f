"""Submits Gaussian noise, of `strength` times the model's norm."""

from devnet.misbehave.cheat import Cheat
from node.chain.records import Round
from node.learning.model.codec import Model


class Noise(Cheat):
    default_strength = 0.5

    def make_update(self, round_: Round, base: Model) -> bytes:
        noise = self.noise_like(round_, self.flat(base.tensors), self.strength)
        return self.update_of(base, noise)
