"""Takes part in one round, then disappears without a word."""

from node.learning.codec import Model
from node.learning.learner import Learner


class CrashError(Exception):
    """Ends the peer, sockets and all."""


class Crash(Learner):
    _trained = False

    def update(self, base: Model, seed: int) -> bytes:
        if self._trained:
            raise CrashError
        self._trained = True
        return super().update(base, seed)
