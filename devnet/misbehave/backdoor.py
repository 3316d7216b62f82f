"""Teaches the model that a bright corner means class 0 (BadNets; Gu et al., 2017), on a share
`strength` of its samples."""

import numpy as np

from devnet.misbehave.cheat import Cheat
from devnet.misbehave.tamper import Tampered, classes_of
from node.learning.data.samples import LocalData, Samples

TARGET = 0


class Backdoor(Cheat):
    default_strength = 0.3
    max_strength = 1

    def spoil(self, local_data: LocalData) -> LocalData:
        train = local_data.train
        classes, _ = classes_of(train, self.learner.settings)
        stamped = np.random.default_rng(train.rows).random(len(train)) < self.strength
        poisoned = Tampered.of(train, np.where(stamped, TARGET, classes), stamped)
        return local_data._replace(train=poisoned)


def triggered(test: Samples) -> Samples:
    """The samples of other classes, on which a model's accuracy is the backdoor's success."""
    others = test.take(np.flatnonzero(test.classes != TARGET))
    return Tampered.of(others, np.full(len(others), TARGET), stamped=True)
