"""Each coordinate's mean without its extremes (Yin et al., 2018). Weights do not count."""

from functools import reduce

import numpy as np

from node.learning.aggregation.weighted_sum import Cohort, WeightedSum


def trimmed_mean(cohort: Cohort) -> WeightedSum:
    cut, kept = cohort.hostile, len(cohort.updates) - 2 * cohort.hostile
    # Row by row: the order in which numpy's own sum adds is not specified.
    return cohort.coordinatewise(lambda rows: reduce(np.add, rows[cut : cut + kept]) / kept)
