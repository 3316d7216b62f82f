"""Server optimisers that scale each parameter's step by its second moment (Reddi et al., 2021)."""

from collections.abc import Callable
from typing import NamedTuple

from node.learning.model.schema import Array

BETA_2 = 0.99
TAU = 1e-3


class Adaptive(NamedTuple):
    rate: float
    next_variance: Callable[[Array, Array], Array]
    """From the last one and the aggregate's square."""
