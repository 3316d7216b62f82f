"""Rounds, each as its last attempt went."""

from collections.abc import Iterable, Iterator
from statistics import mode
from typing import Literal

from pydantic import BaseModel

from incentives.scores import Finding, Mark, Median, Score, decode_marks
from node.chain.ledger import Ledger
from node.chain.records import Round
from node.errors import NotFoundError
from node.views.common import Amount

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
    )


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
            rejection=_rejection(finding, given.values()) if judged and not accepted else None,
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
    )


def _score(mark: Mark | Finding) -> ScoreView | None:
    return ScoreView(**mark._asdict()) if isinstance(mark, Score | Median) else None


def _rejection(finding: Finding, marks: Iterable[Mark]) -> str:
    if isinstance(finding, Median):
        return "reputation"
    reasons = [mark for mark in marks if not isinstance(mark, Score)]
    reason = mode(reasons) if reasons else None
    return reason.name.lower().replace("_", " ") if reason else "missing"


def last_attempts(ledger: Ledger) -> list[Round]:
    unsettled = [round_ for round_ in ledger.attempts[-1:] if round_.model is None]
    return ledger.settled + unsettled
