"""Prints aggregates.json: what Flower 1.42 and ByzFL 0.0.11 make of ten updates, three hostile.

Run it where both are installed.
"""

import json

import numpy as np
from byzfl.aggregators.aggregators import CenteredClipping, GeometricMedian
from flwr.server.strategy import aggregate as flower

random = np.random.default_rng(4)
updates = (random.normal(0.2, 0.3, (10, 24)) * np.repeat([1, -3], [7, 3])[:, None]).round(3)
previous, weights = random.normal(0.2, 0.1, 24).round(3), random.integers(1, 100, 10).tolist()
results = [([update], weight) for update, weight in zip(updates, weights, strict=True)]
clipping = CenteredClipping(L=3, tau=float(np.sort(np.linalg.norm(updates - previous, axis=1))[4]))
clipping.m = previous
stored = {
    "updates": updates,
    "weights": weights,
    "previous": previous,
    "mean": flower.aggregate(results)[0],
    "median": flower.aggregate_median(results)[0],
    "trimmed-mean": flower.aggregate_trimmed_avg(results, 0.3)[0],
    "multi-krum": flower.aggregate_krum(results, 3, 7)[0],
    "geometric-median": GeometricMedian(nu=1e-6, T=200)(updates),
    "centered-clipping": clipping(updates),
}
print(json.dumps({name: np.round(value, 7).tolist() for name, value in stored.items()}))
