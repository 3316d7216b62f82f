"""A member's work on a few batches, timed and scaled up to all of its data."""

import time
from typing import NamedTuple

import numpy as np

from node.learning.data.samples import LocalData, Samples
from node.learning.model.codec import Model, decode_update
from node.learning.training.learner import Learner
from node.learning.valuation.validation import score

SAMPLE_BATCHES = 4


class Seconds(NamedTuple):
    training: float
    scoring: float


def trial(full: Learner, base: Model) -> Seconds:
    settings, (train, holdout, shared) = full.settings, full.local_data

    def few(samples: Samples) -> Samples:
        return samples.take(np.arange(min(len(samples), SAMPLE_BATCHES * settings.batch_size)))

    small = LocalData(few(train), few(holdout), few(shared) if shared else None)
    learner = Learner(full.network, settings, small, full.mixed_precision)
    for _ in range(2):  # The first pass only warms the caches.
        started = time.monotonic()
        data = learner.update(base, 0)
        training = (time.monotonic() - started) * len(train) / len(small.train)
    if settings.trees:  # Their validators need no data.
        return Seconds(training, 0.0)
    update = decode_update(full.network.schema, base.tensors, data, learner.layout)
    started = time.monotonic()
    score(learner, base, [update], [1])
    scored = len(small.holdout) + len(small.shared or ())
    scoring = (time.monotonic() - started) * (len(holdout) + len(shared or ())) / scored
    return Seconds(training, scoring)
