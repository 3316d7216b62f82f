"""Deals shares that do not fit its keys, and so add up to noise all around the ring."""

from devnet.misbehave.cheat import Cheat
from node.round.dealer import Dealer
from node.secure.sharing import Share, Vector


class _Dealer(Dealer):
    def masked(self) -> Vector:
        return Share([bytes(32)], [super().masked()])


class Overflow(Cheat):
    dealer_type = _Dealer
