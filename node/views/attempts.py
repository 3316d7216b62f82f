"""Rounds, each as its last attempt went, and what became of the attempts before."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from operator import attrgetter
from statistics import mode
from typing import Literal

from pydantic import BaseModel

from incentives.scores import Finding, Mark, Median, Score, decode_marks
from node.chain.ledger import Ledger
from node.chain.records import Round
from node.errors import NotFoundError
from node.views.common import Amount
from node.views.penalties import PenaltyView, penalty_of, words_for_cause

Status = Literal["open", "settled", "void"]


class RoundSummary(BaseModel):
    round: int
    attempt: int
    status: Status
    base: str
    model: str | None
    committee: list[str]
    submitted: int
    accepted: int
    appealed_by: str | None
    """The validator of the first committee that had this larger one drawn."""
    rewards: Amount
    """For training."""
    fees: Amount
    """For validating."""
    void_attempts: int
    paid: bool
    """False in a round whose trainers were chosen by what they declared."""


class AttemptView(BaseModel):
    attempt: int
    status: Literal["open", "settled", "void", "appealed", "replaced"]
    """After the last two, another committee went on with the same updates."""
    reason: str | None
    """Why it did not settle."""
    committee: list[str]


class ScoreView(BaseModel):
    shared: int
    holdout: int


class UpdateView(BaseModel):
    author: str
    manifest: str
    """Empty under secure aggregation."""
    scores: dict[str, ScoreView | None]
    median: ScoreView | None
    accepted: bool | None
    rejection: str | None
    """Why not: missing, stale, twin, memorised, foreign, too long, unconfirmed,
    false dispute, unusable or reputation."""
    reward: Amount | None


class RoundView(RoundSummary):
    trainers: list[str]
    """Those who were due to submit."""
    updates: list[UpdateView]
    attesters: list[str]
    fees_by_validator: dict[str, Amount]
    transaction: str | None
    attempts: list[AttemptView]
    penalties: list[PenaltyView]


def rounds(ledger: Ledger) -> list[RoundSummary]:
    return [summary_of(ledger, round_) for round_ in last_attempts(ledger)]


def status_of(round_: Round) -> Status:
    return "settled" if round_.model else "void" if round_.void else "open"


def summary_of(ledger: Ledger, round_: Round) -> RoundSummary:
    appellant = round_.appeal_of.appellant if round_.appeal_of else None
    return RoundSummary(
        round=round_.number,
        attempt=round_.attempt,
        status=status_of(round_),
        base=str(round_.base.cid),
        model=str(round_.model.cid) if round_.model else None,
        committee=ledger.addresses(round_.committee),
        submitted=len(round_.manifests),
        accepted=len(round_.accepted),
        appealed_by=None if appellant is None else ledger.members[appellant].address,
        rewards=sum(payout.reward for payout in round_.payouts),
        fees=sum(round_.fees.values()),
        void_attempts=sum(one.void for one in attempts_at(ledger, round_.number)),
        paid=round_.reward > 0,
    )


def attempts_at(ledger: Ledger, number: int) -> list[Round]:
    found, key = ledger.attempts, attrgetter("number")
    return found[bisect_left(found, number, key=key) : bisect_right(found, number, key=key)]


def _attempt_of(ledger: Ledger, round_: Round) -> AttemptView:
    view = AttemptView(
        attempt=round_.attempt,
        status=status_of(round_),
        reason=_why_void(ledger, round_) if round_.void else None,
        committee=ledger.addresses(round_.committee),
    )
    if round_.superseded and round_.appellant is None:
        view.status, view.reason = "replaced", "A validator missed a deadline or dropped out."
    elif round_.superseded:
        view.status, view.reason = "appealed", "A validator disagreed with the others."
    return view


def _why_void(ledger: Ledger, round_: Round) -> str:
    following = ledger.attempts[round_.attempt : round_.attempt + 1]
    if round_.closed and round_.closed.name == "Ended":
        return "The federation ended first."
    if (following[0].base if following else ledger.model) != round_.base:
        return "The members voted to go back to an earlier model."
    if not round_.manifests:
        return "No update was registered in time."
    for cause in round_.blamed.values():
        return f"The secure sum failed: a validator {words_for_cause(cause)}."
    if round_.findings and not round_.accepted:
        failed = round_.is_secure and not round_.valid
        return "The secure sum could not be completed." if failed else "No update was accepted."
    return "Too few validators were present and agreed."


def round_numbered(ledger: Ledger, number: int) -> Round:
    begun = last_attempts(ledger)
    if not 1 <= number <= len(begun):
        raise NotFoundError(f"there is no round {number}; {len(begun)} have begun")
    return begun[number - 1]


def updates_of(ledger: Ledger, round_: Round, only: int | None = None) -> Iterator[UpdateView]:
    sheets = {ledger.members[by].address: sheet for by, sheet in round_.sheets.items()}
    for index, author in enumerate(round_.authors):
        if only not in (None, author):
            continue
        finding, judged = round_.findings.get(author), bool(round_.findings)
        accepted = author in round_.weights
        place = slice(4 * index, 4 * index + 4)
        given = {by: decode_marks(sheet[place])[0] for by, sheet in sheets.items()}
        yield UpdateView(
            author=ledger.members[author].address,
            manifest=str(round_.blobs.get(author, "")),
            scores={by: _score(mark) for by, mark in given.items()},
            median=_score(finding),
            accepted=accepted if judged else None,
            rejection=rejection_of(finding, given.values()) if judged and not accepted else None,
            reward=round_.payouts[index].reward if round_.payouts else None,
        )


def round_detail(ledger: Ledger, number: int) -> RoundView:
    round_ = round_numbered(ledger, number)
    return RoundView(
        **dict(summary_of(ledger, round_)),
        trainers=ledger.addresses(round_.updates.trainers),
        updates=list(updates_of(ledger, round_)),
        attesters=ledger.addresses(round_.model.attesters if round_.model else ()),
        fees_by_validator={ledger.members[one].address: fee for one, fee in round_.fees.items()},
        transaction=round_.closed.transaction if round_.closed else None,
        attempts=[_attempt_of(ledger, one) for one in attempts_at(ledger, number)],
        penalties=[penalty_of(ledger, one) for one in ledger.penalties if one.round == number],
    )


def _score(mark: Mark | Finding) -> ScoreView | None:
    return ScoreView(**mark._asdict()) if isinstance(mark, Score | Median) else None


def rejection_of(finding: Finding, marks: Iterable[Mark]) -> str:
    if isinstance(finding, Median):
        return "reputation"
    reasons = [mark for mark in marks if not isinstance(mark, Score)]
    reason = mode(reasons) if reasons else None
    return reason.name.lower().replace("_", " ") if reason else "missing"


def last_attempts(ledger: Ledger) -> list[Round]:
    unsettled = [round_ for round_ in ledger.attempts[-1:] if round_.model is None]
    return ledger.settled + unsettled
