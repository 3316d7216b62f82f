"""When two accounts of the same updates differ by more than rounding."""

from collections.abc import Sequence

from incentives.scores import FULL, Finding, Mark, Median, Score

TOLERANCE = 0.05
"""Of a score, or of a tenth of the loss: as far as honest validators' shared scores may differ."""


def same_validity(first: Sequence[Mark | Finding], second: Sequence[Mark | Finding]) -> bool:
    return [*map(_is_valid, first)] == [*map(_is_valid, second)]


def scores_differ(
    first: Sequence[Mark | Finding], second: Sequence[Mark | Finding], tolerance: float = TOLERANCE
) -> bool:
    """On the shared set, of which every honest validator says the same."""
    return any(
        abs(one.shared - other.shared) > tolerance * max(abs(other.shared), FULL / 10)
        for one, other in zip(first, second, strict=True)
        if isinstance(one, Score | Median) and isinstance(other, Score | Median)
    )


def is_outvoted(own: Sequence[Mark], findings: Sequence[Finding], has_shared: bool) -> bool:
    """Whether a validator has grounds to appeal."""
    if has_shared:
        return not same_validity(own, findings) or scores_differ(own, findings)
    return has_private_grounds(own, findings, has_shared)


def has_private_grounds(own: Sequence[Mark], findings: Sequence[Finding], has_shared: bool) -> bool:
    """Grounds that nobody can check: what reached it, and what passed the screens on its hold-out.

    It must be able to appeal for those, or a majority could have honest members suspended.
    """
    return any(
        (mark is None) != (found is None)
        or (not has_shared and _is_valid(mark) and not _is_valid(found))
        for mark, found in zip(own, findings, strict=True)
    )


def _is_valid(mark: Mark | Finding) -> bool:
    return isinstance(mark, Score | Median)
