"""Acceptance, reputation, contribution and pay, to the last unit as the contract computes them.

The auditor replays rounds with these functions, and the tests hold the contract to them.
docs/protocol.md explains the rule.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from incentives.scores import FULL, Finding, Median, divide

NEUTRAL = 5000
"""A newcomer's reputation, and the one from which a member has its full weight."""
MAX_REPUTATION = 6000
REFUSAL_COST = 2500
LEAST_MARGIN = 164
PAR = 10_000
"""The contribution of an average member."""
PRIOR_EVIDENCE = 500
MIN_TO_OUTVOTE = 3
"""With fewer validators, scores do not count and pay follows weight."""


class Standing(NamedTuple):
    weight: int
    reputation: int = NEUTRAL
    contribution: int = PAR
    evidence: int = PRIOR_EVIDENCE


class Payout(NamedTuple):
    member: int
    accepted: bool
    reputation: int
    contribution: int
    evidence: int
    reward: int


class Means(NamedTuple):
    """Over the accepted updates, by their weight in the aggregate."""

    gain: int
    positive: int
    spread: int
    effect: int

    @property
    def evidence(self) -> int:
        """How much the round tells: large scores do, and so does a gain beyond the spread."""
        gain = max(self.gain, 0)
        return self.positive**2 // FULL + gain**3 // (4 * gain**2 + 16 * self.spread**2 + 1)


class Working(NamedTuple):
    """One update's payout, and the steps that lead to it."""

    payout: Payout
    means: Means
    merit: int
    """What the round adds to its contribution, where an average update has `PAR`."""
    shrunk: int
    """Its contribution as it counts for pay."""
    margin: int
    """By how much its score may be negative at no cost."""
    effort: float
    """Below 1 for an update that changes the validators' losses much less than the others do."""
    effect: int
    claim: int
    """Its part of the reward, before the cap."""
    cap: int


def accepted_weights(
    findings: Mapping[int, Finding], standings: Mapping[int, Standing], by_weight: bool
) -> dict[int, int]:
    """Whose updates enter the aggregate, and how heavily. Reputation from before the round
    decides; if nobody has any, this round's scores do."""
    valid = {member: one for member, one in findings.items() if isinstance(one, Median)}
    if by_weight:
        return {member: standings[member].weight for member in valid}
    accepted = [member for member in valid if standings[member].reputation] or [
        member for member, median in valid.items() if median.shared > 0
    ]
    return {member: trusted_weight(standings[member]) for member in accepted}


def trusted_weight(standing: Standing, least: int = 1) -> int:
    return standing.weight * _clamp(standing.reputation, least, NEUTRAL)


def settle(
    findings: Mapping[int, Finding],
    standings: Mapping[int, Standing],
    reward: int,
    by_weight: bool,
    forfeiting: int | None = None,
) -> list[Working]:
    """Empty if no update is accepted: the round is then void."""
    if not (weights := accepted_weights(findings, standings, by_weight)):
        return []
    valid = {member: one for member, one in findings.items() if isinstance(one, Median)}
    means = _means([valid[member] for member in weights], list(weights.values()))
    after = {
        member: _judged(standings[member], finding, member in weights, means, reward > 0)
        for member, finding in findings.items()
    }
    claims = {
        member: after[member].weight if by_weight else _claim(after[member], valid[member], means)
        for member in weights.keys() - {forfeiting}
    }
    all_claims = sum(claims.values()) or 1
    all_weights = sum(standings[member].weight for member in valid)

    def working(member: int) -> Working:
        median = valid.get(member, Median(0, 0, 0))
        claim = reward * claims.get(member, 0) // all_claims
        cap = 2 * reward * after[member].weight // all_weights
        payout = Payout(member, member in weights, *after[member][1:], min(claim, cap))
        effort = _effort(median, means) / (means.effect or 1)
        merit, shrunk = _merit(median, payout.accepted, means), _shrunk(payout.contribution)
        margin = _margin(median, means)
        return Working(payout, means, merit, shrunk, margin, effort, _effect(median), claim, cap)

    return list(map(working, findings))


def fees_of(committee: Iterable[int], unpaid: set[int], sender: int | None, fees: int) -> list[int]:
    """The validator who sends the last transaction gets a second part, towards its gas."""
    parts = [0 if member in unpaid else 1 + (member == sender) for member in committee]
    return [count * (fees // (len(parts) + 1)) for count in parts]


def _means(medians: list[Median], weights: list[int]) -> Means:
    def mean(values: Iterable[int]) -> int:
        return divide(
            sum(w * value for w, value in zip(weights, values, strict=True)), sum(weights)
        )

    return Means(
        gain=mean(one.shared for one in medians),
        positive=max(mean(max(one.shared, 0) for one in medians), 1),
        spread=mean(one.spread for one in medians),
        effect=mean(map(_effect, medians)),
    )


def _judged(before: Standing, found: Finding, accepted: bool, means: Means, paid: bool) -> Standing:
    weight, reputation, contribution, evidence = before
    reputation = _clamp(reputation + _reputation_change(found, accepted, means), 0, MAX_REPUTATION)
    if isinstance(found, Median) and paid:
        merit = _merit(found, accepted, means)
        contribution += divide((merit - contribution) * means.evidence, evidence + means.evidence)
        evidence = min(evidence + means.evidence, FULL)
    return Standing(weight, reputation, contribution, evidence)


def _merit(median: Median, accepted: bool, means: Means) -> int:
    """A score above the mean counts only as far as the hold-outs bear it out."""
    worth = min(median.shared, max(median.holdout, means.positive))
    return _clamp(divide(worth * PAR, means.positive), -PAR, 2 * PAR if accepted else 0)


def _reputation_change(found: Finding, accepted: bool, means: Means) -> int:
    if not isinstance(found, Median):
        return 0 if found is None else -REFUSAL_COST
    points = 4 * (found.shared + _margin(found, means)) if accepted else found.shared
    return _clamp(divide(4 * NEUTRAL * points, FULL), -NEUTRAL, NEUTRAL)


def _margin(median: Median, means: Means) -> int:
    """Harm counts only beyond the validators' disagreement, and beyond the whole step's."""
    return max(median.spread, means.spread) + LEAST_MARGIN - min(means.gain, 0)


def _claim(standing: Standing, median: Median, means: Means) -> int:
    return trusted_weight(standing, 0) * _shrunk(standing.contribution) * _effort(median, means)


def _shrunk(contribution: int) -> int:
    """Equal members' contributions differ by up to a tenth by chance, so that much is ignored."""
    positive = max(contribution, 0)
    return _clamp(PAR, positive * 10 // 11, positive * 10 // 9)


def _effort(median: Median, means: Means) -> int:
    return min(3 * _effect(median), means.effect)


def _effect(median: Median) -> int:
    """How much the update changes a validator's loss at all, up or down."""
    return abs(median.shared) + median.spread


def _clamp(value: int, least: int, most: int) -> int:
    return max(least, min(most, value))
