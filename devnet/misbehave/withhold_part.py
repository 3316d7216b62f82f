"""As a holder, falls silent in step `strength`. By default it lets the others reveal their parts
of the sum, and keeps its own."""

import asyncio

from devnet.misbehave.cheat import Cheat
from devnet.news import Absent
from node.chain.records import Round
from node.round.holder import Holder
from node.secure.messages import Step


class _WithheldError(Exception):
    pass


class WithholdPart(Cheat):
    default_strength, max_strength = Step.REVEAL, Step.CLOSE

    async def score(self, round_: Round) -> None:
        last = self.strength

        class Silent(Holder):
            async def speak(self, step: Step) -> None:
                if step >= last and self.me in self.terms.holders:
                    raise _WithheldError
                await super().speak(step)

        self.holder_type = Silent
        try:
            await super().score(round_)
        except _WithheldError:
            self.coalition.tell(Absent(self.membership.member.address, self.ledger.stage))
            await asyncio.Future()
