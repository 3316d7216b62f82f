"""Rules that make one step of a round's updates. A step stays within the clipping radius."""

from collections.abc import Callable

from node.learning.aggregators.centered_clipping import centered_clipping
from node.learning.aggregators.geometric_median import geometric_median
from node.learning.aggregators.mean import mean
from node.learning.aggregators.median import median
from node.learning.aggregators.multi_krum import multi_krum
from node.learning.aggregators.trimmed_mean import trimmed_mean
from node.learning.blend import Blend, Cohort

AGGREGATORS: dict[str, Callable[[Cohort], Blend]] = {
    "mean": mean,
    "median": median,
    "trimmed-mean": trimmed_mean,
    "multi-krum": multi_krum,
    "geometric-median": geometric_median,
    "centered-clipping": centered_clipping,
}
