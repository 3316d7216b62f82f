"""Sheets for a round in which every validator has the same scores.

In an open round, the validators' hold-outs show how far a score can be trusted. Here none may see
an update, so a member's own last scores stand in for that spread.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import median_low

import numpy as np

from incentives.scores import FULL, Mark, Median, Refusal, Score
from incentives.settlement import NEUTRAL, PAR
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
PROBATION_SCORE = 820
"""It regains 500 points of reputation."""
SLACK = 1.05
"""For the dither and the probes' tolerance, in each author's test of length."""


def numbers_of(terms: Terms, openings: Sequence[Opening]) -> dict[int, list[float]]:
    """Each author's inner products, as they would be with a radius of 1 and all of the weight."""
    sums = {a: signed_sums(one.rows[a].products for one in openings) for a in openings[0].rows}
    kinds = [*terms.sections, *[Section.CHANGE] * max(map(len, sums.values()), default=0)]
    return {
        author: [one / terms.unit(author, kind) for one, kind in zip(own, kinds, strict=False)]
        for author, own in sums.items()
    }


def too_long(terms: Terms, numbers: Mapping[int, Sequence[float]]) -> list[int]:
    """The authors with a length or a score that no clipped update can have."""
    count, most = len(terms.sections) + 1, SLACK * PROBE_UNITS
    return [author for author, own in numbers.items() if max(map(abs, own[:count])) > most]


def marks_of(
    transcript: Transcript,
    opened: Mapping[int, Sequence[float]],
    confirmed: Mapping[int, bool],
    slope: float,
) -> dict[int, Mark]:
    """`confirmed` says, for each author who answered, whether it accepted its numbers."""
    terms = transcript.terms
    numbers = {a: own[len(terms.sections) :] for a, own in opened.items() if confirmed.get(a)}
    marks: dict[int, Mark] = {
        author: Refusal.FALSE_DISPUTE if author in confirmed else Refusal.UNCONFIRMED
        for author in opened.keys() - numbers.keys()
    }
    if sum(len(own) > 1 for own in numbers.values()) >= MIN_AUTHORS:
        authors, wanted = sorted(numbers), transcript.blobs.charter.settings.screens
        rows = np.array([numbers[author][1:] for author in authors]) / NOISE_LEVELS
        found = refusals(rows, np.array([terms.lengths[author] for author in authors]), wanted)
        verdicts = zip(authors, found, transcript.round.updates.are_late(authors), strict=True)
        marks |= {
            a: one for a, one, is_late in verdicts if one and not (is_late and one is Refusal.STALE)
        }
    scale = score_scale(terms, slope)
    gains = {author: own[0] * scale for author, own in numbers.items() if author not in marks}
    points = {
        author: int(max(-1.0, min(gain, gain * terms.reaches[author], 1.0)) * FULL)
        for author, gain in gains.items()
    }
    ledger, round_ = transcript.ledger, transcript.round
    # Unclipped, an update can do far more harm than the others do good. Its author's earlier
    # scores must not excuse that.
    most = FULL if terms.is_clipped else 3 * median_low([*map(abs, points.values())] or [0])
    return marks | with_spread(ledger, round_, with_probation(ledger, round_, points), most)


def score_scale(terms: Terms, slope: float) -> float:
    """From an inner product in its author's unit to a part of the loss."""
    return -terms.radii[Section.CHANGE] * slope / PROBE_UNITS


def with_probation(ledger: Ledger, round_: Round, points: Mapping[int, int]) -> dict[int, int]:
    """A holder can give any score to a friend without reputation, whose weight is next to nothing.
    So such a member first waits, twice as long after each loss, and then regains little at once."""
    standings = round_.updates.standings
    if round_.by_weight or not any(standings[author].reputation for author in points):
        return dict(points)

    def most(author: int) -> int:
        if standings[author].reputation:
            return FULL
        past = [
            (n, paid.reputation) for n, paid in ledger.members[author].history if n < round_.number
        ]
        pairs = pairwise([(0, NEUTRAL), *past])
        losses = [number for (_, before), (number, after) in pairs if before and not after]
        return PROBATION_SCORE * (round_.number > max(losses, default=0) + (2 << len(losses)))

    return {author: min(score, most(author)) for author, score in points.items()}


def with_spread(
    ledger: Ledger, round_: Round, points: Mapping[int, int], most: int = FULL
) -> dict[int, Score]:
    """The second score lies one spread from the first, towards 0."""
    sizes = {author: _recent_size(ledger, round_, author) for author in points}
    # After convergence, some good members' scores stay near 0. They must not lose pay for that.
    least = sum(sizes.values()) // (3 * len(sizes) or 1)
    scores = {}
    for author, score in points.items():
        is_good = 10 * round_.updates.standings[author].contribution >= 9 * PAR
        spread = min(3 * max(sizes[author], least * is_good) // 2, most, FULL)
        scores[author] = Score(score, score - spread if score >= 0 else score + spread)
    return scores


def _recent_size(ledger: Ledger, round_: Round, author: int) -> int:
    numbers = [number for number, _ in ledger.members[author].history if number < round_.number]
    found = (ledger.settled[number - 1].findings[author] for number in numbers[-RECENT_ROUNDS:])
    sizes = [abs(one.shared) for one in found if isinstance(one, Median)]
    return sum(sizes) // (len(sizes) or 1)
