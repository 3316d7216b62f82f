"""Submits the last global step, plus noise of `strength` times its norm."""

from devnet.misbehave.cheat import Cheat
from node.chain.records import Round
from node.learning.model.codec import Model
from node.learning.model.schema import Array


class Replay(Cheat):
    default_strength = 0
    _before: Array | None = None

    def make_update(self, round_: Round, base: Model) -> bytes:
        now = self.flat(base.tensors)
        step, self._before = now - (now if self._before is None else self._before), now
        return self.update_of(base, self.disguised(round_, step, self.strength))
