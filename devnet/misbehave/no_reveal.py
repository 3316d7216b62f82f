"""Trains and commits honestly, but never reveals its scores."""

import asyncio

from devnet.misbehave.cheat import Cheat
from node.chain.ledger import Round


class NoReveal(Cheat):
    async def reveal(self, round_: Round) -> None:
        self.gang.walk_out(self.membership.member.address, round_.attempt)
        await asyncio.Future()
