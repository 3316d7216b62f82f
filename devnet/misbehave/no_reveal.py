"""Trains and commits honestly, but never reveals its scores."""

import asyncio

from devnet.misbehave.cheat import Cheat
from devnet.news import Absent
from node.chain.records import Round
from node.round.validator import Conclude, Validator


class _Silent(Validator):
    async def agree(self, conclude: Conclude) -> None:
        self.ballots.share(self.ballot)
        try:
            await asyncio.Future()
        finally:
            self.ballots.stop()

    async def reveal(self) -> None:
        await asyncio.Future()


class NoReveal(Cheat):
    validator_type = _Silent

    def validator(self, round_: Round) -> Validator:
        self.coalition.tell(Absent(self.membership.member.address, self.ledger.stage))
        return super().validator(round_)
