"""Trains on data whose class c is labelled K − 1 − c."""

from devnet.misbehave.cheat import Cheat
from devnet.misbehave.tamper import Tampered, classes_of
from node.learning.data import Holdings


class LabelFlip(Cheat):
    def spoil(self, holdings: Holdings) -> Holdings:
        classes, count = classes_of(holdings.train, self.learner.settings)
        flipped = Tampered.of(holdings.train, count - 1 - classes)
        return holdings._replace(train=flipped)
