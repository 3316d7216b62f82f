"""Works for `strength` rounds, and then lives on its record.

From then on it trains on a twentieth of its data, and stretches the change to hide that.
"""

from devnet.misbehave.cheat import Cheat
from node.chain.records import Round
from node.learning.model.codec import Model

SAVING = 20


class Coast(Cheat):
    default_strength = 5

    def make_update(self, round_: Round, base: Model) -> bytes:
        if round_.number <= self.strength:
            return super().make_update(round_, base)
        train, seed = self.learner.local_data.train, self.batch_seed(round_)
        few, _ = train.split(max(len(train) // SAVING, 2), seed)
        trained = self.learner_of(few).train(base.tensors, seed, self.context(round_))
        return self.update_of(base, SAVING * (self.flat(trained) - self.flat(base.tensors)))
