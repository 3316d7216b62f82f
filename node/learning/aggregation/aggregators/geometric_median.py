"""The point of least weighted distance to all updates, by smoothed Weiszfeld steps (RFA; Pillutla
et al., 2022)."""

from node.learning.aggregation.weighted_sum import Cohort, WeightedSum, distances, shares_of

STEPS = 32
SMOOTHING = 1e-6


def geometric_median(cohort: Cohort) -> WeightedSum:
    gram, shares = cohort.gram(), shares_of(cohort.weights)
    for _ in range(STEPS):
        pairs = zip(cohort.weights, distances(gram, shares), strict=True)
        shares = shares_of([w / max(far, SMOOTHING * cohort.radius) for w, far in pairs])
    return cohort.weighted_sum(shares)
