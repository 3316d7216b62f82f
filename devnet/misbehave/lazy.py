"""Trains honestly. As a validator, repeats the last round's medians instead of scoring."""

from collections.abc import Mapping

from devnet.misbehave.cheat import Cheat
from incentives.scores import Mark, Score
from node.chain.records import Round
from node.learning.model.codec import State, Update


class Lazy(Cheat):
    def make_marks(
        self, round_: Round, base: State, updates: Mapping[int, Update]
    ) -> dict[int, Mark]:
        verdicts = [verdict for last in self.ledger.settled[-1:] for verdict in last.verdicts]
        medians = {verdict.member: Score(verdict.shared, verdict.holdout) for verdict in verdicts}
        return {author: medians.get(author, Score(0, 0)) for author in round_.authors}

    def disputes(self, round_: Round) -> bool:
        return False
