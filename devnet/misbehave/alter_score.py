"""As a holder, moves some of another author's score to its own, so that its sum still fits."""

from devnet.misbehave.cheat import Cheat
from node.round.holder import Holder
from node.secure.messages import Opening

THEFT = 2**44


class _Holder(Holder):
    def own_opening(self) -> Opening:
        opening, score = super().own_opening(), len(self.terms.sections) * self.opening.is_scored
        *_, victim, friend = sorted(opening.rows, key=lambda author: author == self.me)
        opening.rows[victim].products[score] += THEFT
        opening.rows[friend].products[score] -= THEFT
        return opening


class AlterScore(Cheat):
    holder_type = _Holder
