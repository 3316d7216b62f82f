"""Each member's rejections as a trainer and faults as a validator."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from pydantic import BaseModel

from incentives.appeal import scores_differ
from incentives.scores import Mark, Median, Score
from node.chain.ledger import Ledger
from node.chain.records import Round
from node.views.attempts import rejection_of
from node.views.common import member_at
from node.views.penalties import PenaltyView, penalty_of, words_for_cause


class FaultView(BaseModel):
    round: int
    attempt: int
    reason: str


class RecordView(BaseModel):
    address: str
    updates: int
    rejections: dict[str, int]
    """How many of those updates, for each reason."""
    validated: int
    faults: list[FaultView]
    holdout_distance: float
    """How far its hold-out scores lay from the medians, on average. Nobody can check those
    scores: unusual data give a large distance, and so does a lie."""
    typical_distance: float
    """The same for the median validator."""
    penalties: list[PenaltyView]


@dataclass
class TrackRecord:
    rejections: Counter[str] = field(default_factory=Counter)
    validated: int = 0
    faults: list[FaultView] = field(default_factory=list)
    scores: int = 0
    distances: int = 0

    @property
    def holdout_distance(self) -> float:
        return self.distances / (self.scores or 1)


@dataclass
class _Counted:
    attempts: int = 0
    records: defaultdict[int, TrackRecord] = field(default_factory=lambda: defaultdict(TrackRecord))


_COUNTED = WeakKeyDictionary[Ledger, _Counted]()


def track_records(ledger: Ledger) -> Mapping[int, TrackRecord]:
    """By member. An attempt is counted once, when it is known which medians stand."""
    counted = _COUNTED.setdefault(ledger, _Counted())
    for round_ in ledger.attempts[counted.attempts :]:
        later = (ledger.attempts[at] for at in range(round_.attempt - 1, ledger.attempt))
        last = next(one for one in later if not one.superseded)
        if last.closed is None:
            break
        _count(counted.records, round_, last)
        counted.attempts += 1
    return counted.records


def record(ledger: Ledger, address: str) -> RecordView:
    member, records = member_at(ledger, address), track_records(ledger)
    own = records[member.id]
    distances = sorted(one.holdout_distance for one in records.values() if one.scores) or [0]
    return RecordView(
        address=member.address,
        updates=len(member.history),
        rejections=own.rejections,
        validated=own.validated,
        faults=own.faults,
        holdout_distance=own.holdout_distance,
        typical_distance=distances[len(distances) // 2],
        penalties=[penalty_of(ledger, one) for one in member.penalties],
    )


def _count(records: Mapping[int, TrackRecord], round_: Round, last: Round) -> None:
    """`last` is the attempt that had the last word on this one's updates."""
    sheets = round_.marks
    for index, author in enumerate(round_.authors if round_.model else ()):
        if author not in round_.weights:
            marks = (sheet[index] for sheet in sheets.values())
            records[author].rejections[rejection_of(round_.findings[author], marks)] += 1
    for place, member in enumerate(round_.committee if round_.manifests else ()):
        own = records[member]
        own.validated += 1
        for mark, median in zip(sheets.get(member, ()), last.findings.values(), strict=False):
            if isinstance(mark, Score) and isinstance(median, Median):
                own.scores += 1
                own.distances += abs(mark.holdout - median.holdout)
        if reason := _fault(round_, last, sheets, place):
            own.faults.append(FaultView(round=round_.number, attempt=round_.attempt, reason=reason))


def _fault(
    round_: Round, last: Round, sheets: Mapping[int, Sequence[Mark]], place: int
) -> str | None:
    member, medians = round_.committee[place], [*last.findings.values()]
    if member in round_.blamed:
        return f"It {words_for_cause(round_.blamed[member])}."
    if member in round_.exposed:
        return "It signed two commitments, as it must to copy the others' scores."
    if member in round_.lapsed or (round_.findings and member not in sheets):
        return "It missed a deadline."
    # Without a shared set, open rounds give each validator's own hold-out score twice.
    has_shared = any(isinstance(one, Median) and one.shared != one.holdout for one in medians)
    if has_shared and member in sheets and scores_differ(sheets[member], medians):
        return "Its scores on the shared set were not the other validators'."
    is_unpaid = round_.outcome and round_.outcome.unpaid_validators >> place & 1
    if is_unpaid and member not in round_.barred:
        return "It lost its fee: it lacked most updates, or disputed an outcome that was right."
    return None
