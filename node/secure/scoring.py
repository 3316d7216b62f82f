"""Sheets for a round in which every validator has the same scores.

In an open round, the validators' hold-outs show how far a score can be trusted. Here none may see
an update, so a member's own last scores stand in for that spread.
"""

from collections.abc import Mapping

from incentives.scores import FULL, Median, Score
from incentives.settlement import PAR
from node.chain.ledger import Ledger
from node.chain.records import Round

RECENT_ROUNDS = 3


def with_spread(ledger: Ledger, round_: Round, points: Mapping[int, int]) -> dict[int, Score]:
    """The second score lies one spread from the first, towards 0."""
    sizes = {author: _recent_size(ledger, round_, author) for author in points}
    # After convergence, some good members' scores stay near 0. They must not lose pay for that.
    least = sum(sizes.values()) // (3 * len(sizes) or 1)
    scores = {}
    for author, score in points.items():
        is_good = 10 * round_.updates.standings[author].contribution >= 9 * PAR
        spread = min(3 * max(sizes[author], least * is_good) // 2, FULL)
        scores[author] = Score(score, score - spread if score >= 0 else score + spread)
    return scores


def _recent_size(ledger: Ledger, round_: Round, author: int) -> int:
    numbers = [number for number, _ in ledger.members[author].history if number < round_.number]
    found = (ledger.settled[number - 1].findings[author] for number in numbers[-RECENT_ROUNDS:])
    sizes = [abs(one.shared) for one in found if isinstance(one, Median)]
    return sum(sizes) // (len(sizes) or 1)
