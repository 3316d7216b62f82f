"""From each validator's score to a member's payout, step by step."""

from typing import Any

from pydantic import BaseModel

from incentives.scores import Median, Score
from incentives.settlement import PAR, Working, settle, trusted_weight
from node.chain.ledger import Ledger
from node.chain.records import Round
from node.legacy import settlement as legacy
from node.legacy.ledger import LegacyLedger
from node.views.attempts import UpdateView, updates_of
from node.views.common import Amount, fraction, member_at


class FormulaView(BaseModel):
    """The other numbers in docs/protocol.md's formulas. Means are over the accepted updates."""

    weight: int
    spread: int
    mean_spread: int
    mean_score: int
    par: int
    merit: float
    evidence_before: int
    evidence: int
    """This round's."""
    shrunk: float
    effect: int
    mean_effect: int
    claim_points: float
    """Weight × reputation up to 0.5 × shrunk × effort."""
    all_claim_points: float


class WorkingView(UpdateView):
    round: int
    round_reward: Amount = 0
    """The most that the round pays for training."""
    by_weight: bool
    """Then every valid update is accepted, and its claim is its share."""
    paid: bool
    """False in a round whose trainers were chosen by what they declared."""
    share: float
    """Of the weight of the round's valid updates."""
    reputation_before: float
    reputation: float
    claim: Amount
    cap: Amount
    credit: Amount
    """The claim within the cap."""

    influence: float | None = None
    """Its share of the aggregate: by weight, less where its reputation was below a newcomer's."""
    margin: int | None = None
    """By how much its score could be negative at no cost in reputation."""
    contribution_before: float | None = None
    contribution: float | None = None
    effort: float | None = None
    """Below 1 if it changed the validators' losses less than a third as much as the others did."""
    forfeited: bool = False
    """Its author appealed without grounds."""
    formula: FormulaView | None = None

    bar: float = 0.0
    """The reputation to exceed for acceptance. This and the rest vary only in contracts 1 to 3."""
    worth: int = 0
    """The shared median, as far as the hold-out median bears it out."""
    points: int = 0
    """The worth that would earn the round's whole reward."""
    debt_before: Amount = 0
    debt: Amount = 0


def workings(ledger: Ledger, address: str) -> list[WorkingView]:
    member = member_at(ledger, address)
    return [working_of(ledger, member.id, number) for number, _ in member.history]


def workings_of(round_: Round) -> list[Working]:
    """For each author of a settled round."""
    terms = (round_.reward, round_.by_weight, _forfeiting(round_))
    return settle(round_.findings, round_.updates.standings, *terms)


def working_of(ledger: Ledger, member: int, number: int) -> WorkingView:
    round_ = ledger.settled[number - 1]
    before, (update,) = round_.updates.standings[member], updates_of(ledger, round_, member)
    steps = (
        _legacy_steps(ledger, round_, member)
        if isinstance(ledger, LegacyLedger)
        else _steps(round_, member)
    )
    return WorkingView(
        **dict(update),
        round=number,
        round_reward=round_.reward,
        by_weight=round_.by_weight,
        paid=round_.reward > 0,
        share=before.weight / sum(ledger.weights(round_.valid, round_)) if update.median else 0,
        reputation_before=fraction(before.reputation),
        **steps,
    )


def _forfeiting(round_: Round) -> int | None:
    is_groundless = round_.outcome and round_.outcome.groundless_appeal
    return round_.appeal_of.appellant if round_.appeal_of and is_groundless else None


def _steps(round_: Round, member: int) -> dict[str, Any]:
    everyone = {one.payout.member: one for one in workings_of(round_)}
    steps = everyone[member]
    return steps._asdict() | {
        "formula": _formula(round_, member, everyone),
        "reputation": fraction(steps.payout.reputation),
        "credit": steps.payout.reward,
        "influence": round_.weights.get(member, 0) / sum(round_.weights.values()),
        "contribution_before": round_.updates.standings[member].contribution / PAR,
        "contribution": steps.payout.contribution / PAR,
        "forfeited": member == _forfeiting(round_),
    }


def _formula(round_: Round, member: int, everyone: dict[int, Working]) -> FormulaView | None:
    def claim_points(author: int) -> float:
        one = everyone[author]
        after = round_.updates.standings[author]._replace(reputation=one.payout.reputation)
        return fraction(trusted_weight(after, 0)) * one.shrunk / PAR * one.effort

    if not isinstance(median := round_.findings[member], Median):
        return None
    steps, before = everyone[member], round_.updates.standings[member]
    return FormulaView(
        weight=before.weight,
        spread=median.spread,
        mean_spread=steps.means.spread,
        mean_score=steps.means.gain,
        par=steps.means.positive,
        merit=steps.merit / PAR,
        evidence_before=before.evidence,
        evidence=steps.means.evidence,
        shrunk=steps.shrunk / PAR,
        effect=steps.effect,
        mean_effect=steps.means.effect,
        claim_points=claim_points(member),
        all_claim_points=sum(map(claim_points, round_.weights.keys() - {_forfeiting(round_)})),
    )


def _legacy_steps(ledger: LegacyLedger, round_: Round, member: int) -> dict[str, Any]:
    medians = {
        author: Score(one.shared, one.holdout) if isinstance(one, Median) else None
        for author, one in round_.findings.items()
    }
    before = ledger.standings[round_.number]
    terms = (round_.reward, round_.by_weight, ledger.version)
    steps = legacy.settle(medians, before, *terms)[round_.authors.index(member)]
    fractions = {"reputation": fraction(steps.reputation), "bar": fraction(steps.bar)}
    names = ("worth", "points", "claim", "cap", "credit", "debt")
    return (
        {name: getattr(steps, name) for name in names}
        | fractions
        | {"debt_before": before[member].debt}
    )
