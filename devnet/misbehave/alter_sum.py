"""As a holder, adds a little to one coordinate of its part of the sum."""

import numpy as np

from devnet.misbehave.cheat import Cheat
from node.chain.messages import Outcome
from node.chain.records import Round
from node.learning.model.schema import Array
from node.round.holder import Holder
from node.secure.sharing import RING, Share, Vector


class _Nudge:
    def __getitem__(self, piece: slice) -> Array:
        return (np.arange(piece.start, piece.stop) == 0).astype(RING)


class _Holder(Holder):
    def part(self) -> Vector:
        return Share((), [super().part(), _Nudge()])


class AlterSum(Cheat):
    holder_type = _Holder

    async def conclude(self, round_: Round) -> Outcome | None:
        """It does not admit it."""
        outcome = await super().conclude(round_)
        return outcome and outcome._replace(unpaid_validators=0)
