"""As a holder, adds a little to one coordinate of its part of the sum."""

import numpy as np

from devnet.misbehave.cheat import Cheat
from node.learning.model.schema import Array
from node.round.holder import Holder
from node.round.secure_round import SecureRound
from node.secure.sharing import RING, Share, Vector


class _Nudge:
    def __getitem__(self, piece: slice) -> Array:
        return (np.arange(piece.start, piece.stop) == 0).astype(RING)


class _Holder(Holder):
    def part(self) -> Vector:
        return Share((), [super().part(), _Nudge()])


class _Round(SecureRound):
    holder_type = _Holder


class AlterSum(Cheat):
    secure_type, needs_secure = _Round, True
