"""Each coordinate's median (Yin et al., 2018). Weights do not count."""

from node.learning.aggregation.weighted_sum import Cohort, WeightedSum


def median(cohort: Cohort) -> WeightedSum:
    count = len(cohort.updates)
    return cohort.coordinatewise(lambda rows: (rows[(count - 1) // 2] + rows[count // 2]) / 2)
