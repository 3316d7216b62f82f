"""Deals under keys with which no secret can be agreed."""

from devnet.misbehave.cheat import Cheat
from node.round.dealer import Dealer
from node.secure.messages import Dealing
from node.secure.sharing import Vector


class _Dealer(Dealer):
    def dealing(self, masked: Vector) -> Dealing:
        return Dealing([bytes(32)] * len(self.secrets), super().dealing(masked).masked)


class BadShares(Cheat):
    dealer_type = _Dealer
