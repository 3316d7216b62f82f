"""Trains and scores honestly, then attests the opposite step, which no member's check refuses."""

from collections.abc import Mapping
from dataclasses import replace

from devnet.misbehave.cheat import Cheat
from node.chain.records import Round
from node.learning.model.codec import State, Update


class FalseAttest(Cheat):
    def make_state(self, round_: Round, base: State, updates: Mapping[int, Update]) -> State:
        honest, before = super().make_state(round_, base, updates), base.model.tensors
        tensors = dict(honest.model.tensors)
        for spec in self.blobs.schema.parameters:
            tensors[spec.name] = before[spec.name] - (tensors[spec.name] - before[spec.name])
        return honest._replace(model=replace(honest.model, tensors=tensors))
