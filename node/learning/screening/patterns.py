"""What a backdoor leaves in the sum of all updates, where no single update can be seen.

Its trigger is an input that real data hardly show. So in the whitened first layer it stands far
above all other singular directions, and yet does little for the shared set's loss.
"""

from itertools import pairwise

import numpy as np

from node.learning.model.schema import Array

GAP = 1.5
"""Between two singular values."""
USEFUL = 0.4
"""Of the layer's whole effect on the loss. A task of two classes has one such direction."""
STRICTNESS = (1.0, 0.98, 1.02)


def foreign_outputs(change: Array, gradient: Array, inverse: Array, most: int) -> list[Array]:
    """Orthonormal rows in the space of the layer's outputs, for each `STRICTNESS`."""
    squares, outputs = np.linalg.eigh((change @ inverse @ change.T).astype(np.float64))
    squares, outputs = squares[::-1], outputs.T[::-1].astype(np.float32)
    gains = -((outputs @ change) * (outputs @ gradient)).sum(axis=1)
    # Where the values run out, as they do in a narrow layer, there is always a gap.
    most = min(most, int((squares > 1e-5 * squares[0]).sum()) // 4)

    def found(strictness: float) -> Array:
        ends = [n + 1 for n in range(most) if squares[n] > (GAP * strictness) ** 2 * squares[n + 1]]
        limit = USEFUL / strictness * np.abs(gains).sum()
        groups = [range(*pair) for pair in pairwise([0, *ends])]
        return outputs[[n for group in groups if gains[group].sum() < limit for n in group]]

    return list(map(found, STRICTNESS))
