"""Takes part in one round, then disappears without a word."""

from devnet.misbehave.cheat import Cheat
from node.chain.records import Round
from node.learning.model.codec import Model


class CrashError(Exception):
    """Ends the peer, sockets and all."""


class Crash(Cheat):
    _trained = False

    def make_update(self, round_: Round, base: Model) -> bytes:
        if self._trained:
            raise CrashError
        self._trained = True
        return super().make_update(round_, base)
