"""The mean, with each weight multiplied by its update's cosine with that mean, if positive."""

import math

from node.learning.aggregation.weighted_sum import Cohort, WeightedSum, shares_of


def cosine(cohort: Cohort) -> WeightedSum:
    gram, shares = cohort.gram().tolist(), shares_of(cohort.weights)
    dots = [math.fsum(s * dot for s, dot in zip(shares, row, strict=True)) for row in gram]
    # The mean's own norm is common to all, and drops out.
    pulls = [
        share * max(dot, 0.0) / (math.sqrt(gram[index][index]) or 1.0)
        for index, (share, dot) in enumerate(zip(shares, dots, strict=True))
    ]
    return cohort.weighted_sum(shares_of(pulls) if any(pulls) else shares)
