"""When a validator has grounds to appeal."""

from collections.abc import Sequence

from incentives.scores import FULL, Score
from incentives.settlement import Verdict

TOLERANCE = 0.02
"""Of a round's points: as far as honest validators' shared scores may differ through rounding."""


def is_outvoted(own: Sequence[Score | None], verdicts: Sequence[Verdict]) -> bool:
    """Every honest validator gets the same shared scores, so medians that differ are not honest."""
    pairs = list(zip(own, verdicts, strict=True))
    if any((score is not None) != verdict.valid for score, verdict in pairs):
        return True
    gap = sum(abs(score.shared - verdict.shared) for score, verdict in pairs if score)
    return gap > TOLERANCE * FULL
