"""Sheets for a round in which every validator has the same scores.

In an open round, the validators' hold-outs show how far a score can be trusted. Here none may see
an update, so a member's own last scores stand in for that spread.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from incentives.scores import FULL, Mark, Median, Refusal, Score
from incentives.settlement import PAR
from node.chain.ledger import Ledger
from node.chain.records import Round
from node.secure.messages import Opening
from node.secure.probes import NOISE_LEVELS, PROBE_UNITS
from node.secure.screens import refusals
from node.secure.sections import Section
from node.secure.sharing import signed_sums
from node.secure.terms import MIN_AUTHORS, Terms
from node.secure.transcript import Transcript

RECENT_ROUNDS = 3
SLACK = 1.05
"""For the dither and the probes' tolerance, in each author's test of length."""


def marks_of(
    transcript: Transcript, openings: Sequence[Opening], confirmed: Mapping[int, bool], slope: float
) -> dict[int, Mark]:
    """From every holder's opening, and from whether the authors accepted their numbers."""
    terms, marks, numbers = transcript.terms, dict[int, Mark](), dict[int, list[float]]()
    for author in openings[0].rows:
        sums = signed_sums(opening.rows[author].products for opening in openings)
        own = [one / terms.unit(author) for one in sums]
        if any(abs(along) > SLACK * PROBE_UNITS for along in own[: len(terms.sections)]):
            marks[author] = Refusal.TOO_LONG
        elif not openings[0].is_scored:
            continue
        elif not confirmed.get(author):
            marks[author] = Refusal.FALSE_DISPUTE if author in confirmed else Refusal.UNCONFIRMED
        else:
            numbers[author] = own[len(terms.sections) :]
    if openings[0].is_screened and len(numbers) >= MIN_AUTHORS:
        authors, wanted = sorted(numbers), transcript.blobs.charter.settings.screens
        rows = np.array([numbers[author][1:] for author in authors]) / NOISE_LEVELS
        found = refusals(rows, np.array([terms.lengths[author] for author in authors]), wanted)
        marks |= {author: one for author, one in zip(authors, found, strict=True) if one}
    scale = score_scale(terms, slope)
    points = {
        author: int(max(-1.0, min(own[0] * scale, 1.0)) * FULL)
        for author, own in numbers.items()
        if author not in marks
    }
    return marks | with_spread(transcript.ledger, transcript.round, points)


def score_scale(terms: Terms, slope: float) -> float:
    """From an inner product in its author's unit to a part of the loss."""
    return -terms.radii[Section.CHANGE] * slope / PROBE_UNITS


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
