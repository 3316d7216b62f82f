"""The weighted mean, as in FedAvg (McMahan et al., 2017)."""

from node.learning.blend import Blend, Cohort, shares_of


def mean(cohort: Cohort) -> Blend:
    return cohort.blend(shares_of(cohort.weights))
