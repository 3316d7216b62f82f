"""The weighted mean of the n − f updates nearest to their neighbours (Blanchard et al., 2017)."""

import math

import numpy as np

from node.learning.aggregation.weighted_sum import Cohort, WeightedSum, shares_of


def multi_krum(cohort: Cohort) -> WeightedSum:
    gram, keep = cohort.gram(), len(cohort.updates) - cohort.hostile
    squared = np.add.outer(gram.diagonal(), gram.diagonal()) - 2 * gram
    neighbours = max(keep - 2, 1)
    spreads = [math.fsum(sorted(row)[1 : 1 + neighbours]) for row in squared.tolist()]
    chosen = set(np.argsort(spreads, kind="stable")[:keep].tolist())
    return cohort.weighted_sum(shares_of([w * (i in chosen) for i, w in enumerate(cohort.weights)]))
