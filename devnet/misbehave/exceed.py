"""Deals `strength` times its clipped update, which no validator can see."""

from devnet.misbehave.cheat import Cheat
from node.chain.records import Round
from node.round.dealer import Dealer
from node.round.mailbox import Submission
from node.secure.sections import Section


class Exceed(Cheat):
    default_strength = 1.3

    async def train(self, round_: Round) -> Submission:
        strength = self.strength

        class Greedy(Dealer):
            def factor(self, section: Section) -> float:
                return strength * super().factor(section)

        self.dealer_type = Greedy
        return await super().train(round_)
