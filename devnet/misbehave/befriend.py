"""Trains honestly. As a holder, moves score from its last friend to its other friends.

Its sum still fits, and friends do not dispute, so no honest member can see it.
"""

from devnet.misbehave.cheat import Cheat
from node.chain.records import Round
from node.round.dealer import Dealer
from node.round.holder import Holder
from node.secure.messages import Opening
from node.secure.scoring import score_scale
from node.secure.sharing import Vector, signed_sums


class _Dealer(Dealer):
    async def disputed(self, masked: Vector, openings: dict[int, Opening]) -> list[int]:
        return []


class Befriend(Cheat):
    default_strength, max_strength = 0.2, 1
    """Each friend's score rises by this part of the loss."""
    dealer_type = _Dealer

    async def score(self, round_: Round) -> None:
        cheat = self

        class Generous(Holder):
            def own_opening(self) -> Opening:
                opening, column = super().own_opening(), len(self.terms.sections)
                friends = sorted(filter(cheat.is_friend, opening.rows))
                for friend in friends[:-1] if opening.is_scored else ():
                    scale = score_scale(self.terms, self.slope) / self.terms.unit(friend)
                    gift = int(max(cheat.strength / (scale or -1.0), -(2.0**56)))
                    for author, change in ((friend, gift), (friends[-1], -gift)):
                        products = opening.rows[author].products
                        products[column] = signed_sums([[products[column]], [change]])[0]
                return opening

        self.holder_type = Generous
        await super().score(round_)
