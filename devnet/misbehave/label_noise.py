"""Means well, but a share `strength` of its labels is wrong, in its hold-out too."""

import numpy as np

from devnet.misbehave.cheat import Cheat
from devnet.misbehave.tamper import Tampered, classes_of
from node.learning.data.samples import LocalData, Samples


class LabelNoise(Cheat):
    default_strength = 0.5
    max_strength = 1

    def spoil(self, local_data: LocalData) -> LocalData:
        train, holdout, shared = local_data
        return LocalData(self._noisy(train), self._noisy(holdout), shared)

    def _noisy(self, samples: Samples) -> Samples:
        classes, count = classes_of(samples, self.learner.settings)
        random = np.random.default_rng(samples.rows)
        shifts = random.integers(1, count, len(samples))
        wrong = random.random(len(samples)) < self.strength
        return Tampered.of(samples, (classes + shifts * wrong) % count)
