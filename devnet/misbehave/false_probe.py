"""As the first holder, proposes a probe that would open one coordinate of every update."""

import numpy as np

from devnet.misbehave.cheat import Cheat
from node.round.holder import Holder
from node.secure.messages import Proposal


class _Holder(Holder):
    def proposal(self) -> Proposal:
        self.directions[-1] = np.eye(1, self.directions[-1].size, dtype=np.float32).ravel()
        return super().proposal()


class FalseProbe(Cheat):
    holder_type = _Holder
