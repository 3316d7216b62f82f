"""The weighted mean, as in FedAvg (McMahan et al., 2017)."""

from node.learning.aggregation.weighted_sum import Cohort, WeightedSum, shares_of


def mean(cohort: Cohort) -> WeightedSum:
    return cohort.weighted_sum(shares_of(cohort.weights))
