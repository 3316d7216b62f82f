"""Deals under keys with which no secret can be agreed."""

from devnet.misbehave.cheat import Cheat
from node.round.dealer import Dealer
from node.round.secure_round import SecureRound
from node.secure.messages import Dealing
from node.secure.sharing import Vector


class _Dealer(Dealer):
    def dealing(self, masked: Vector) -> Dealing:
        return Dealing([bytes(32)] * len(self.secrets), super().dealing(masked).masked)


class _Round(SecureRound):
    dealer_type = _Dealer


class BadShares(Cheat):
    secure_type, needs_secure = _Round, True
