"""Trains and scores honestly, and then appeals whenever it can."""

from devnet.misbehave.cheat import Cheat
from node.chain.records import Round


class Appeal(Cheat):
    def disputes(self, round_: Round) -> bool:
        return True
