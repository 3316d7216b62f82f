"""Trains honestly. As a holder, moves score from its heaviest friend to its other friends.

Its sum still fits, and friends do not dispute, so no honest member can see it.
"""

from devnet.misbehave.cheat import Cheat
from node.chain.records import Round
from node.round.dealer import Dealer
from node.round.holder import Holder
from node.secure.messages import Opening
from node.secure.probes import PROBE_UNITS
from node.secure.scoring import score_scale
from node.secure.sharing import Vector, signed_sums

ROOM = 0.6
"""Of the largest score that an update can have. Beyond that, the donor would be refused."""


class _Dealer(Dealer):
    async def disputed(self, masked: Vector, openings: dict[int, Opening]) -> list[int]:
        return []


class Befriend(Cheat):
    default_strength, max_strength = 0.2, 1
    """Each friend's score rises by up to this part of the loss."""
    dealer_type = _Dealer

    async def score(self, round_: Round) -> None:
        cheat = self

        class Generous(Holder):
            def own_opening(self) -> Opening:
                opening, terms = super().own_opening(), self.terms
                friends = sorted(filter(cheat.is_friend, opening.rows), key=terms.unit)
                if not (friends and opening.is_scored and self.slope):
                    return opening
                donor, each = friends.pop(), cheat.strength / score_scale(terms, self.slope)
                units = sum(map(terms.unit, friends)) or 1
                colluders = sum(map(cheat.is_friend, terms.holders))
                each = max(each, -ROOM * PROBE_UNITS * terms.unit(donor) / units) / colluders
                for friend in friends:
                    gift = int(each * terms.unit(friend))
                    for author, change in ((friend, gift), (donor, -gift)):
                        products, column = opening.rows[author].products, len(terms.sections)
                        products[column] = signed_sums([[products[column]], [change]])[0]
                return opening

        self.holder_type = Generous
        await super().score(round_)
