"""Trains on data whose class c is labelled K − 1 − c."""

from devnet.misbehave.cheat import Cheat
from devnet.misbehave.tamper import Tampered, classes_of
from node.learning.data.samples import LocalData


class LabelFlip(Cheat):
    def spoil(self, local_data: LocalData) -> LocalData:
        classes, count = classes_of(local_data.train, self.learner.settings)
        flipped = Tampered.of(local_data.train, count - 1 - classes)
        return local_data._replace(train=flipped)
