"""Disputes the first holder's numbers, although they are right."""

from devnet.misbehave.cheat import Cheat
from node.round.dealer import Dealer
from node.round.secure_round import SecureRound
from node.secure.messages import Opening
from node.secure.sharing import Vector


class _Dealer(Dealer):
    async def disputed(self, masked: Vector, openings: dict[int, Opening]) -> list[int]:
        return [*openings][:1]


class _Round(SecureRound):
    dealer_type = _Dealer


class Dispute(Cheat):
    secure_type, needs_secure = _Round, True
