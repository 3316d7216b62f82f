"""FairFed (Ezzeldin et al., 2023): a member loses weight in each round in which its gap in equal
opportunity lies further from the federation's than the others' gaps do."""

import math

from node.learning.aggregation.weighted_sum import Cohort, WeightedSum, shares_of

NO_GAP = 2.0
"""A member declares this plus its gap, or 0 if its samples show none."""


def fairfed(cohort: Cohort, beta: float) -> WeightedSum:
    """The federation's gap is the mean of the members', by weight."""
    shares = shares_of(cohort.weights)
    weights = list(shares)
    for declared in cohort.history:
        gaps = {n: min(max(one - NO_GAP, -1), 1) for n, one in enumerate(declared) if one}
        total = math.fsum(shares[n] for n in gaps) or 1
        common = math.fsum(shares[n] * gap for n, gap in gaps.items()) / total
        distances = {n: abs(common - gap) for n, gap in gaps.items()}
        for n, distance in distances.items():
            weights[n] -= beta * (distance - math.fsum(distances.values()) / len(distances))
    return cohort.weighted_sum(shares_of([max(weight, 0.0) for weight in weights]))
