"""As a holder, lets the others reveal their parts of the sum, and keeps its own."""

import asyncio

from devnet.misbehave.cheat import Cheat
from devnet.news import Absent
from node.chain.records import Round
from node.round.holder import Holder
from node.round.secure_round import SecureRound
from node.secure.messages import Step


class _WithheldError(Exception):
    pass


class _Holder(Holder):
    async def speak(self, step: Step) -> None:
        if step is Step.REVEAL and self.me in self.terms.holders:
            raise _WithheldError
        await super().speak(step)


class _Round(SecureRound):
    holder_type = _Holder


class WithholdPart(Cheat):
    secure_type, needs_secure = _Round, True

    async def score(self, round_: Round) -> None:
        try:
            await super().score(round_)
        except _WithheldError:
            self.coalition.tell(Absent(self.membership.member.address, self.ledger.stage))
            await asyncio.Future()
