"""Trains on its own data, and then for `strength` passes on the shared validation set."""

from devnet.misbehave.cheat import Cheat
from node.chain.records import Round
from node.errors import ConfigError
from node.learning.model.codec import Model


class Overfit(Cheat):
    default_strength = 1

    def make_update(self, round_: Round, base: Model) -> bytes:
        if (shared := self.learner.local_data.shared) is None:
            raise ConfigError("--misbehave overfit needs a task with load_shared()")
        seed, crammer = self.batch_seed(round_), self.learner_of(shared)
        trained = self.learner.train(base.tensors, seed, self.context(round_))
        for number in range(max(int(self.strength), 1)):
            trained = crammer.train(trained, seed + number)
        return self.update_of(base, self.flat(trained) - self.flat(base.tensors))
