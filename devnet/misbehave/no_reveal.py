"""Trains and commits honestly, but never reveals its scores."""

import asyncio

from devnet.misbehave.cheat import Cheat
from node.chain.records import Phase, Round


class NoReveal(Cheat):
    async def reveal(self, round_: Round) -> None:
        self.coalition.walk_out(self.membership.member.address, round_.attempt, Phase.REVEAL)
        await asyncio.Future()
