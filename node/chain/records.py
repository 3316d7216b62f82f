"""What a ledger is made of: events, members, models and rounds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

from incentives.scores import Score, decode_scores
from incentives.settlement import NEUTRAL, Payout, Standing, Verdict
from node.chain.declaration import Declaration
from p2p.cid import Cid


class Phase(IntEnum):
    SETUP = 0
    SEED = 1
    SUBMIT = 2
    SCORE = 3
    REVEAL = 4
    ATTEST = 5
    ENDED = 6


class Status(IntEnum):
    ADMITTED = 0
    ACTIVE = 1
    DORMANT = 2
    LEFT = 3


class Ending(IntEnum):
    ROUNDS_DONE = 0
    BUDGET_SPENT = 1
    IDLE = 2


class Event(NamedTuple):
    name: str
    fields: dict[str, Any]
    block: int
    position: int
    """Of its transaction in the block."""
    transaction: str


class Entry(NamedTuple):
    """What is kept of each event."""

    name: str
    member: int | None
    round: int | None
    block: int
    transaction: str


class Moment(NamedTuple):
    """How the draw stood after a number of events."""

    events: int
    eligible: Sequence[int]
    entropy: int


class Selection(NamedTuple):
    """Whom a round's attesters name to train next."""

    trainers: frozenset[int]
    unpaid: bool

    def encode(self) -> tuple[list[int], bool]:
        bits = sum(1 << member for member in self.trainers)
        return [bits >> 256 * index & (1 << 256) - 1 for index in range(4)], self.unpaid


@dataclass
class Member:
    id: int
    address: str
    name: str
    weight: int
    status: Status = Status.ADMITTED
    url: str = ""
    stake: int = 0
    slashed: int = 0
    reputation: int = NEUTRAL
    rewards: int = 0
    claimed: int = 0
    debt: int = 0
    submitted: int = 0
    history: list[tuple[int, Payout]] = field(default_factory=list)
    """By round number."""
    declarations: list[tuple[int, Declaration]] = field(default_factory=list)
    """By the number of their event."""
    turns: list[tuple[int, Round]] = field(default_factory=list, repr=False, compare=False)
    """The attempts in which it was due to train, likewise."""

    @property
    def staked(self) -> bool:
        return self.status in (Status.ACTIVE, Status.DORMANT)


@dataclass(frozen=True)
class ModelRecord:
    cid: Cid
    digest: bytes
    round: int
    base: ModelRecord | None = field(default=None, compare=False, repr=False)
    attesters: tuple[int, ...] = field(default=(), compare=False)

    def lineage(self) -> list[ModelRecord]:
        """From the first model to this one."""
        records = [self]
        while records[-1].base is not None:
            records.append(records[-1].base)
        return records[::-1]


@dataclass
class Round:
    """One committee's attempt at a round."""

    number: int
    attempt: int
    base: ModelRecord
    committee: Sequence[int]
    by_weight: bool
    eligible: Sequence[int]
    entropy: int
    opened: Event
    reward: int
    """The most that it pays."""
    closed: Event | None = None
    named: Selection | None = None
    """The one that it follows; None where the contract drew the trainers."""
    trainers: Sequence[int] = ()
    manifests: dict[int, Cid] = field(default_factory=dict)
    reputations: dict[int, int] = field(default_factory=dict)
    """The authors', when they submitted."""
    losses: dict[int, float] = field(default_factory=dict)
    """What those who had declared one had last declared."""
    commitments: dict[int, bytes] = field(default_factory=dict)
    sheets: dict[int, bytes] = field(default_factory=dict)
    salts: dict[int, bytes] = field(default_factory=dict)
    verdicts: list[Verdict] = field(default_factory=list)
    judged: Moment | None = None
    selection: Selection | None = None
    attestations: dict[int, tuple[Cid, bytes]] = field(default_factory=dict)
    payouts: list[Payout] = field(default_factory=list)
    standings: dict[int, Standing] = field(default_factory=dict)
    """The authors', before their payouts."""
    model: ModelRecord | None = None
    appellant: int | None = None
    appeal_of: Round | None = None

    @property
    def original_attempt(self) -> Round:
        """The attempt in which the updates were submitted."""
        return self.appeal_of or self

    @property
    def authors(self) -> list[int]:
        """In the order of a score sheet."""
        return sorted(self.manifests)

    def reputations_of(self, authors: Iterable[int]) -> list[float]:
        """From 0 to 1."""
        return [self.original_attempt.reputations[author] / (2 * NEUTRAL) for author in authors]

    @property
    def scores(self) -> dict[int, list[Score | None]]:
        return {member: decode_scores(sheet) for member, sheet in self.sheets.items()}

    @property
    def valid(self) -> list[int]:
        return [verdict.member for verdict in self.verdicts if verdict.valid]

    @property
    def accepted(self) -> list[int]:
        return [verdict.member for verdict in self.verdicts if verdict.accepted]

    @property
    def void(self) -> bool:
        return self.closed is not None and self.model is None and self.appellant is None
