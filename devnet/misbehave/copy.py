"""Submits another peer's update of 1 to 5 rounds ago, plus noise of `strength` times its norm."""

from devnet.misbehave.cheat import Cheat
from node.chain.records import Round
from node.learning.model.codec import Model, Update
from node.round.mailbox import Submission

MAX_AGE = 5


class Copy(Cheat):
    default_strength = 0
    _loot: Update | None = None

    async def train(self, round_: Round) -> Submission:
        past = self.ledger.settled[-MAX_AGE:]
        choices = [(old, by) for old in past for by in old.accepted if not self.is_friend(by)]
        if choices:
            old, author = choices[self.random(round_).integers(len(choices))]
            base = await self.fetcher.model(round_.base)
            self._loot = await self.fetcher.update(old, author, base)
        return await super().train(round_)

    def make_update(self, round_: Round, base: Model) -> bytes:
        if (loot := self._loot) is None:
            return self.update_of(base, 0 * self.flat(base.tensors))
        change = self.flat({n: loot.levels[n].ravel()[:] * by for n, by in loot.scales.items()})
        return self.update_of(base, self.disguised(round_, change, self.strength))
