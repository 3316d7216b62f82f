"""q-FedAvg (Li et al., 2020): members of higher loss count for more, by the loss to the power q.

The paper samples members by weight; here each term has that weight instead.
"""

import math
from decimal import Context, Decimal

from node.learning.aggregation.weighted_sum import Cohort, WeightedSum, weighted_median

LOSS_RANGE = 10
"""Losses are members' own word, so each is kept within this factor of the median."""

_EXACT = Context(prec=20)


def q_ffl(cohort: Cohort, q: float) -> WeightedSum:
    """The Lipschitz constant L is the inverse of the learning rate."""
    middle = weighted_median([*zip(cohort.losses, cohort.weights, strict=True)]) or 1.0
    losses = [min(max(loss, middle / LOSS_RANGE), middle * LOSS_RANGE) for loss in cohort.losses]
    pulls, curvatures = [], []
    for update, weight, loss in zip(cohort.updates, cohort.weights, losses, strict=True):
        # Over the highest, which cancels, so that no power overflows.
        pull = weight * float(_EXACT.power(Decimal(loss / max(losses)), Decimal(q)))
        norm = min(update.norm, cohort.radius)
        pulls.append(pull)
        curvatures.append(pull * (1 + q * norm * norm / (cohort.rate * loss)))
    total = math.fsum(curvatures)
    return cohort.weighted_sum([pull / total for pull in pulls])
