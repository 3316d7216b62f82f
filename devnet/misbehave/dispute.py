"""Disputes the first holder's numbers, although they are right."""

from devnet.misbehave.cheat import Cheat
from node.round.dealer import Dealer
from node.secure.messages import Opening
from node.secure.sharing import Vector


class _Dealer(Dealer):
    async def disputed(self, masked: Vector, openings: dict[int, Opening]) -> list[int]:
        return [*openings][:1]


class Dispute(Cheat):
    dealer_type = _Dealer
