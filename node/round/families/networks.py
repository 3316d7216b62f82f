"""Neural networks: each member trains alone, and the model takes a step along the mean update."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from node.chain.records import ModelRecord, Round
from node.learning.aggregation.aggregate import check_step, take_step
from node.learning.aggregation.weighted_sum import WeightedSum, clip_factor
from node.learning.model.codec import Model, State, difference
from node.learning.model.memory import remember
from node.learning.model.schema import Readable
from node.learning.model.sketch import WIDE
from node.round.families.interface import Trained, Turn
from node.secure.sections import Section
from node.secure.tally import Result
from node.secure.terms import Clipping, Terms
from node.storage.charter import Charter

if TYPE_CHECKING:
    from node.learning.training.learner import Learner


@dataclass(frozen=True)
class Networks:
    charter: Charter

    async def train(self, turn: Turn) -> Trained:
        return Trained(await turn.alone())

    def evaluate(self, learner: Learner, round_: Round, base: Model, own: Trained) -> Readable:
        from node.learning.valuation.gradient import holdout_gradient

        return holdout_gradient(learner, base, round_.number)

    def clipping(self, base: Model) -> Clipping:
        return Clipping(base.ceiling)

    def combine(self, round_: Round, base: State, result: Result, terms: Terms) -> State:
        mean, shares = result.update, base.model.class_shares or result.totals.class_shares
        radius = terms.radii[Section.CHANGE]
        rule = self.charter.rule(round_.number, rounds=round_.amendable.rounds)
        step = WeightedSum([mean], [clip_factor(mean, radius)])
        schema, settings = self.charter.model, self.charter.settings
        state = take_step(schema, base, step, radius, mean.buffers, rule)
        state = state._replace(model=replace(state.model, class_shares=shares))
        if "stale" not in settings.screens:
            return state
        seen = [mean, difference(schema, base.model.tensors, state.model.tensors)]
        return state._replace(memory=remember(schema, base.memory, seen, settings.memory, WIDE))

    def verify(self, record: ModelRecord, before: Model, after: Model) -> None:
        beta = self.charter.rule(record.round, rounds=record.rounds).beta
        check_step(self.charter.model, before, after, beta)
