"""Moves from the recent mean step towards each update, by at most τ (Karimireddy et al., 2021).

τ is the weighted median of the updates' first distances, so there is no scale to tune.
"""

import math

import numpy as np

from node.learning.aggregation.weighted_sum import (
    Cohort,
    WeightedSum,
    clip_factor,
    distances,
    shares_of,
    weighted_median,
)
from node.learning.model.codec import quantise

STEPS = 3


def centered_clipping(cohort: Cohort) -> WeightedSum:
    centre = quantise(
        cohort.schema,
        lambda spec: cohort.momentum[spec.name].ravel()[:].astype(np.float64) * (1 - cohort.beta),
    )
    gram, weights = cohort.gram(centre), shares_of(cohort.weights)
    shares = [0.0] * len(weights) + [1.0]
    tau = weighted_median(list(zip(distances(gram, shares), cohort.weights, strict=False)))
    for _ in range(STEPS):
        pairs = zip(weights, distances(gram, shares), strict=False)
        pulls = [weight * (tau / far if far > tau else 1.0) for weight, far in pairs]
        stay = max(1 - math.fsum(pulls), 0.0)
        shares = [stay * share + pull for share, pull in zip(shares, [*pulls, 0.0], strict=True)]
    factors = [
        *cohort.weighted_sum(shares[:-1]).factors,
        shares[-1] * clip_factor(centre, cohort.radius),
    ]
    return WeightedSum([*cohort.updates, centre], factors)
