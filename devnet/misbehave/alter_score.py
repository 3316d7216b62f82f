"""As a holder, moves some of another author's score to its own, so that its sum still fits."""

from devnet.misbehave.cheat import Cheat
from node.round.holder import Holder
from node.secure.messages import Opening

THEFT = 2**44


class _Holder(Holder):
    def own_opening(self) -> Opening:
        opening = super().own_opening()
        *_, victim, friend = sorted(opening.rows, key=lambda author: author == self.me)
        opening.rows[victim].products[-1] += THEFT
        opening.rows[friend].products[-1] -= THEFT
        return opening


class AlterScore(Cheat):
    holder_type, needs_secure = _Holder, True
