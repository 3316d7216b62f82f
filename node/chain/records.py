"""What a ledger is made of: events, members, models and rounds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, NamedTuple

from incentives.quorum import discounted
from incentives.scores import Finding, Mark, Median, decode_marks, findings_of
from incentives.settlement import (
    NEUTRAL,
    PAR,
    PRIOR_EVIDENCE,
    Standing,
    accepted_weights,
    trusted_weight,
)
from node.chain.declaration import Declaration
from node.chain.messages import Outcome
from p2p.cid import Cid

VERSION = 4
"""Of the contract."""
OUTSIDER_REPUTATION = 10
"""Gives an update that is left out enough weight to be scored, and too little to matter."""


class Phase(IntEnum):
    SETUP = 0
    SEED = 1
    SUBMIT = 2
    SCORE = 3
    REVEAL = 4
    ATTEST = 5
    ENDED = 6
    SEED_REVEAL = 7

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


class Status(IntEnum):
    ADMITTED = 0
    ACTIVE = 1
    DORMANT = 2
    LEFT = 3
    REMOVED = 4


class Ending(IntEnum):
    ROUNDS_DONE = 0
    BUDGET_SPENT = 1
    IDLE = 2
    VOTED = 3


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
    """How the federation stood after a number of events."""

    events: int
    eligible: Sequence[int]
    entropy: int


class Selection(NamedTuple):
    """Whom a round's validators name to train next."""

    trainers: frozenset[int]
    unpaid: bool


class Payout(NamedTuple):
    """A member's standing after a round, and its pay for training."""

    member: int
    reputation: int
    reward: int
    contribution: int = PAR
    evidence: int = PRIOR_EVIDENCE
    debt: int = 0
    """Only under contracts 1 to 3."""


class Penalty(NamedTuple):
    """Something that the contract did to a member because of what it did or failed to do."""

    member: int
    kind: Literal["slashed", "barred", "suspended", "dormant", "out of stake"]
    phase: Phase
    round: int
    event: int
    transaction: str
    amount: int = 0
    until: int = 0
    """A round if it was barred, and an attempt if it was suspended."""
    blame: int | None = None
    """How it spoiled a secure sum."""


@dataclass
class Member:
    id: int
    address: str
    name: str
    weight: int
    status: Status = Status.ADMITTED
    url: str = ""
    share_key: bytes = b""
    """The public key to which others deal it shares."""
    stake: int = 0
    slashed: int = 0
    reputation: int = NEUTRAL
    contribution: int = PAR
    evidence: int = PRIOR_EVIDENCE
    barred_until: int = 0
    """The first round in which it is drawn as a validator again."""
    suspended_until: int = 0
    """The first attempt in which it can report back."""
    rewards: int = 0
    claimed: int = 0
    debt: int = 0
    submitted: int = 0
    staleness: int = 0
    """How many rounds in a row have closed on their quorum without its update."""
    proceeds: int = 0
    """Its part of the models' sales."""
    history: list[tuple[int, Payout]] = field(default_factory=list)
    """By round number."""
    fees: list[tuple[int, int]] = field(default_factory=list)
    """What it earned besides by training, likewise."""
    declarations: list[tuple[int, Declaration]] = field(default_factory=list)
    """By the number of their event."""
    turns: list[tuple[int, Round]] = field(default_factory=list, repr=False, compare=False)
    """The attempts in which it was due to train, likewise."""
    statuses: list[tuple[int, Status]] = field(default_factory=list)
    """Each that it has had since its admission, likewise."""
    penalties: list[Penalty] = field(default_factory=list)

    @property
    def standing(self) -> Standing:
        return Standing(self.weight, self.reputation, self.contribution, self.evidence)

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
    rotations: tuple[bytes, ...] = field(default=(), compare=False)
    """Those that lead to the key that it is under."""
    rounds: int = field(default=0, compare=False)
    """How many the federation was to run when this model was made."""

    def lineage(self) -> list[ModelRecord]:
        """From the first model to this one."""
        records = [self]
        while records[-1].base is not None:
            records.append(records[-1].base)
        return records[::-1]


class Amendable(NamedTuple):
    """All that amendments can change, as it stood at one time."""

    rounds: int = 0
    addresses: tuple[str, ...] = ()
    weights: tuple[int, ...] = ()
    rotations: tuple[bytes, ...] = ()
    """The digests of the secrets with which the federation's key was changed."""
    settings: tuple[bytes, ...] = ()
    """Each change of them."""


@dataclass
class Updates:
    """What was submitted for a round. Several committees may have to score the same."""

    attempt: int
    hash: bytes = b""
    """Over the base model and each update: what validators' signatures are bound to."""
    named: Selection | None = None
    """The selection that it follows; None where the contract drew the trainers."""
    trainers: Sequence[int] = ()
    asked_at: int = 0
    """The number of the event that asked them."""
    manifests: dict[int, Cid] = field(default_factory=dict)
    standings: dict[int, Standing] = field(default_factory=dict)
    """The authors', before the round."""
    losses: dict[int, float] = field(default_factory=dict)
    """What those who had declared one had last declared."""
    staleness: dict[int, int] = field(default_factory=dict)
    stragglers: frozenset[int] = frozenset()
    """The trainers without whom a quorum closed the phase."""

    def are_late(self, authors: Iterable[int]) -> list[bool]:
        return [bool(self.staleness.get(author)) for author in authors]

    def discounted(self, weights: Mapping[int, int]) -> dict[int, int]:
        return {a: discounted(weight, self.staleness.get(a, 0)) for a, weight in weights.items()}


@dataclass
class Round:
    """One committee's attempt at a round."""

    number: int
    attempt: int
    base: ModelRecord
    updates: Updates
    opened: Event
    committee: Sequence[int]
    is_final: bool
    """There is no larger committee to appeal to, so a majority decides."""
    by_weight: bool
    reward: int
    """The most that it pays for training."""
    eligible: Sequence[int]
    seed: int
    barred: dict[int, int] = field(default_factory=dict)
    """Until which round."""
    is_secure: bool = False
    """Then what authors register is no manifest's hash, but the norms that they declare."""
    share_keys: dict[int, bytes] = field(default_factory=dict)
    """The committee's."""
    amendable: Amendable = field(default_factory=Amendable)
    roster: int = 0
    voids: int = 0
    """Earlier attempts at this round that were void."""
    appeal_of: Round | None = None
    closed: Event | None = None
    superseded: bool = False
    """Another committee went on with its updates."""
    appellant: int | None = None
    commitments: dict[int, bytes] = field(default_factory=dict)
    sheets: dict[int, bytes] = field(default_factory=dict)
    salts: dict[int, bytes] = field(default_factory=dict)
    exposed: set[int] = field(default_factory=set)
    lapsed: list[int] = field(default_factory=list)
    """The validators who were barred in it."""
    blamed: dict[int, int] = field(default_factory=dict)
    """Those of them who spoiled its secure sum, and how."""
    moment: Moment | None = None
    """What a selector goes by."""
    findings: dict[int, Finding] = field(default_factory=dict)
    weights: dict[int, int] = field(default_factory=dict)
    """Of the accepted updates, in the aggregate."""
    attestations: dict[int, tuple[Cid, bytes]] = field(default_factory=dict)
    outcome_hashes: dict[int, bytes] = field(default_factory=dict)
    outcome: Outcome | None = None
    selection: Selection | None = None
    payouts: list[Payout] = field(default_factory=list)
    fees: dict[int, int] = field(default_factory=dict)
    sender: int | None = None
    model: ModelRecord | None = None
    all_settled: Sequence[Round] = field(default=(), repr=False, compare=False)
    """The ledger's own list, which later rounds join too."""

    @property
    def manifests(self) -> dict[int, Cid]:
        return self.updates.manifests

    @property
    def blobs(self) -> dict[int, Cid]:
        """The updates that can be read."""
        return {} if self.is_secure else self.manifests

    @property
    def authors(self) -> list[int]:
        """In the order of a score sheet."""
        return sorted(self.manifests)

    def reputations_of(self, authors: Iterable[int]) -> list[float]:
        """From 0 to 1."""
        return [self.updates.standings[author].reputation / (2 * NEUTRAL) for author in authors]

    def game_weights(self, authors: Iterable[int]) -> list[int]:
        """By which validators weigh the updates when they score them."""
        standings = {author: self.updates.standings[author] for author in authors}
        weights = {
            author: one.weight if self.by_weight else trusted_weight(one, OUTSIDER_REPUTATION)
            for author, one in standings.items()
        }
        return [*self.updates.discounted(weights).values()]

    def judge(self, findings: Iterable[Finding] | None = None) -> None:
        """Take these findings, or those that follow from the sheets."""
        if findings is None:
            findings = findings_of(self.marks.values(), len(self.manifests), len(self.committee))
        self.findings = dict(zip(self.authors, findings, strict=True))
        accepted = accepted_weights(self.findings, self.updates.standings, self.by_weight)
        self.weights = self.updates.discounted(accepted)

    @property
    def marks(self) -> dict[int, list[Mark]]:
        return {member: decode_marks(sheet) for member, sheet in self.sheets.items()}

    @property
    def valid(self) -> list[int]:
        return [author for author, one in self.findings.items() if isinstance(one, Median)]

    @property
    def accepted(self) -> list[int]:
        return list(self.weights)

    @property
    def void(self) -> bool:
        return self.closed is not None and self.model is None and not self.superseded
