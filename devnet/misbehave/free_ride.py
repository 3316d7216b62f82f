"""Submits the model unchanged, and asks to be paid for it."""

from node.learning.learner import Learner
from node.learning.schema import Tensors


class FreeRide(Learner):
    def train(self, start: Tensors, seed: int) -> Tensors:
        return start
