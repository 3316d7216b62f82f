"""Trains honestly, then submits the opposite change."""

from node.learning.learner import Learner
from node.learning.schema import Tensors


class SignFlip(Learner):
    def train(self, start: Tensors, seed: int) -> Tensors:
        trained = dict(super().train(start, seed))
        for spec in self.network.schema.parameters:
            trained[spec.name] = start[spec.name] - (trained[spec.name] - start[spec.name])
        return trained
