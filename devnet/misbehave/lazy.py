"""Trains honestly. As a validator, repeats the last round's medians instead of scoring."""

from collections.abc import Mapping

from devnet.misbehave.cheat import Cheat
from incentives.scores import Mark, Median, Score
from node.chain.records import Round
from node.learning.model.codec import State, Update


class Lazy(Cheat):
    def make_marks(
        self, round_: Round, base: State, updates: Mapping[int, Update]
    ) -> dict[int, Mark]:
        last = self.ledger.settled[-1].findings if self.ledger.settled else {}
        scores = {by: Score(*one[:2]) for by, one in last.items() if isinstance(one, Median)}
        return {author: scores.get(author, Score(0, 0)) for author in round_.authors}

    def disputes(self, round_: Round) -> bool:
        return False
