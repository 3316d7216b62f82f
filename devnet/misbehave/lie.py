"""Trains honestly. As a validator, gives its friends high scores and the others less than zero.

With a strength of 0 it lies only about its hold-out, which nobody can check.
"""

from collections.abc import Mapping

from devnet.misbehave.cheat import Cheat
from incentives.scores import FULL, Mark, Score
from node.chain.records import Round
from node.learning.model.codec import State, Update


class Lie(Cheat):
    default_strength = max_strength = 1

    def make_marks(
        self, round_: Round, base: State, updates: Mapping[int, Update]
    ) -> dict[int, Mark]:
        lies = {author: FULL // 2 if self.is_friend(author) else -FULL // 8 for author in updates}
        if self.strength:
            return {author: Score(lie, lie) for author, lie in lies.items()}
        return {
            author: Score(mark.shared, lies[author]) if isinstance(mark, Score) else mark
            for author, mark in super().make_marks(round_, base, updates).items()
        }

    def disputes(self, round_: Round) -> bool:
        return False
