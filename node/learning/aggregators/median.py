"""Each coordinate's median (Yin et al., 2018). Weights do not count."""

from node.learning.blend import Blend, Cohort


def median(cohort: Cohort) -> Blend:
    count = len(cohort.updates)
    return cohort.coordinatewise(lambda rows: (rows[(count - 1) // 2] + rows[count // 2]) / 2)
