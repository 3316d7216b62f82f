"""Takes part in one round, then disappears without a word."""

from devnet.misbehave.cheat import Cheat
from node.chain.records import Round
from node.round.mailbox import Submission


class CrashError(Exception):
    """Ends the peer, sockets and all."""


class Crash(Cheat):
    _trained = False

    async def train(self, round_: Round) -> Submission:
        if self._trained:
            raise CrashError
        self._trained = True
        return await super().train(round_)
