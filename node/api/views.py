"""What users see of a ledger, in REST, the Python API and `--json`.

Token amounts are decimal strings in the token's smallest unit.
"""

from collections.abc import Iterable
from statistics import mode
from typing import Annotated

from eth_utils.address import is_hex_address, to_checksum_address
from pydantic import BaseModel, PlainSerializer

from incentives.odds import capture_odds, majority_odds
from incentives.scores import Mark, Score, decode_marks
from incentives.settlement import NEUTRAL, Verdict
from node.chain.ledger import Ledger, Member, ModelRecord, Round
from node.errors import NotFoundError
from p2p.cid import Cid
from p2p.errors import MalformedError

Amount = Annotated[int, PlainSerializer(str, return_type=str, when_used="json")]


class PeerView(BaseModel):
    address: str
    name: str
    status: str
    weight: int
    url: str
    reputation: float
    rewards: Amount
    claimable: Amount
    debt: Amount
    stake: Amount
    slashed: Amount


class Odds(BaseModel):
    """For a round, were `hostile` of the `members`, chosen at random, to collude."""

    members: int
    hostile: int
    majority: float
    """That they hold most seats."""
    capture: float
    """That an appeal does not stop them either."""


class FederationView(BaseModel):
    address: str
    chain_id: int
    block: int
    owner: str
    token: str
    charter: str
    model: str
    phase: str
    ending: str | None
    round: int
    rounds: int
    deadline: int | None
    waiting_for: list[str]
    committee: list[str]
    seats: int
    odds: list[Odds]
    members: int
    budget: Amount
    round_reward: Amount
    stake: Amount


class ReputationPoint(BaseModel):
    round: int
    reputation: float


class ReputationView(BaseModel):
    address: str
    reputation: float
    points: int
    history: list[ReputationPoint]


class RewardPoint(BaseModel):
    round: int
    reward: Amount
    debt: Amount


class RewardsView(BaseModel):
    address: str
    rewards: Amount
    claimed: Amount
    claimable: Amount
    debt: Amount
    history: list[RewardPoint]


class RoundSummary(BaseModel):
    round: int
    attempt: int
    status: str
    base: str
    model: str | None
    committee: list[str]
    submitted: int
    accepted: int
    appealed_by: str | None
    """The seat of the first committee that had this larger one drawn."""
    rewards: Amount


class ScoreView(BaseModel):
    shared: int
    holdout: int


class UpdateView(BaseModel):
    author: str
    manifest: str
    scores: dict[str, ScoreView | None]
    median: ScoreView | None
    accepted: bool | None
    rejection: str | None
    """Why not: missing, stale, twin, memorised, foreign or reputation."""
    reward: Amount | None


class RoundView(RoundSummary):
    updates: list[UpdateView]
    attesters: list[str]
    transaction: str | None


class Contributor(BaseModel):
    address: str
    name: str
    manifest: str
    share: float
    reward: Amount


class Ancestor(BaseModel):
    round: int
    model: str


class Provenance(BaseModel):
    model: str
    digest: str
    federation: str
    chain_id: int
    charter: str
    round: int
    block: int
    transaction: str
    attesters: list[str]
    contributors: list[Contributor]
    lineage: list[Ancestor]


def federation(ledger: Ledger) -> FederationView:
    running = bool(ledger.attempts) and ledger.ending is None
    return FederationView(
        address=ledger.address,
        chain_id=ledger.chain_id,
        block=ledger.block,
        owner=ledger.owner,
        token=ledger.token,
        charter=str(ledger.charter),
        model=str(ledger.model.cid),
        phase=ledger.phase.name.lower(),
        ending=None if ledger.ending is None else ledger.ending.name.lower().replace("_", " "),
        round=ledger.round.number if ledger.attempts else 0,
        rounds=ledger.rules["rounds"],
        deadline=ledger.deadline if ledger.deadline and ledger.ending is None else None,
        waiting_for=ledger.addresses(sorted(ledger.due)),
        committee=ledger.addresses(ledger.round.committee if running else ()),
        seats=ledger.rules["committee"],
        odds=_odds(ledger),
        members=len(ledger.members),
        budget=ledger.budget,
        round_reward=ledger.rules["roundReward"],
        stake=ledger.rules["stake"],
    )


def _odds(ledger: Ledger) -> list[Odds]:
    members = max(sum(member.staked for member in ledger.members), ledger.rules["minMembers"])
    seats, capture = (
        ledger.rules["committee"],
        capture_odds if ledger.version > 1 else majority_odds,
    )
    return [
        Odds(
            members=members,
            hostile=hostile,
            majority=majority_odds(members, hostile, seats),
            capture=capture(members, hostile, seats),
        )
        for hostile in sorted({max(members // 5, 1), max(2 * members // 5, 1)})
    ]


def peers(ledger: Ledger) -> list[PeerView]:
    return [_peer(member) for member in ledger.members]


def peer(ledger: Ledger, address: str) -> PeerView:
    return _peer(_member(ledger, address))


def _peer(member: Member) -> PeerView:
    return PeerView(
        address=member.address,
        name=member.name,
        status=member.status.name.lower(),
        weight=member.weight,
        url=member.url,
        reputation=_fraction(member.reputation),
        rewards=member.rewards,
        claimable=member.rewards - member.claimed,
        debt=member.debt,
        stake=member.stake,
        slashed=member.slashed,
    )


def reputation(ledger: Ledger, address: str) -> ReputationView:
    member = _member(ledger, address)
    return ReputationView(
        address=member.address,
        reputation=_fraction(member.reputation),
        points=member.reputation,
        history=[
            ReputationPoint(round=number, reputation=_fraction(payout.reputation))
            for number, payout in member.history
        ],
    )


def rewards(ledger: Ledger, address: str) -> RewardsView:
    member = _member(ledger, address)
    return RewardsView(
        address=member.address,
        rewards=member.rewards,
        claimed=member.claimed,
        claimable=member.rewards - member.claimed,
        debt=member.debt,
        history=[RewardPoint(round=n, reward=p.reward, debt=p.debt) for n, p in member.history],
    )


def rounds(ledger: Ledger) -> list[RoundSummary]:
    return [_summary(ledger, round_) for round_ in _last_attempts(ledger)]


def _summary(ledger: Ledger, round_: Round) -> RoundSummary:
    appellant = round_.first_hearing.appellant
    return RoundSummary(
        round=round_.number,
        attempt=round_.attempt,
        status="settled" if round_.model else "void" if round_.void else "open",
        base=str(round_.base.cid),
        model=str(round_.model.cid) if round_.model else None,
        committee=ledger.addresses(round_.committee),
        submitted=len(round_.manifests),
        accepted=len(round_.accepted),
        appealed_by=None if appellant is None else ledger.members[appellant].address,
        rewards=sum(payout.reward for payout in round_.payouts),
    )


def round_detail(ledger: Ledger, number: int) -> RoundView:
    begun = _last_attempts(ledger)
    if not 1 <= number <= len(begun):
        raise NotFoundError(f"there is no round {number}; {len(begun)} have begun")
    round_ = begun[number - 1]
    sheets = {
        ledger.members[by].address: decode_marks(sheet) for by, sheet in round_.sheets.items()
    }
    updates = []
    for index, author in enumerate(round_.authors):
        verdict = round_.verdicts[index] if round_.verdicts else None
        given = {by: sheet[index] for by, sheet in sheets.items()}
        updates.append(
            UpdateView(
                author=ledger.members[author].address,
                manifest=str(round_.manifests[author]),
                scores={by: _score(mark) for by, mark in given.items()},
                median=ScoreView(**verdict._asdict()) if verdict and verdict.valid else None,
                accepted=verdict.accepted if verdict else None,
                rejection=_rejection(verdict, given.values()) if verdict else None,
                reward=round_.payouts[index].reward if round_.payouts else None,
            )
        )
    return RoundView(
        **dict(_summary(ledger, round_)),
        updates=updates,
        attesters=ledger.addresses(round_.model.attesters if round_.model else ()),
        transaction=round_.closed.transaction if round_.closed else None,
    )


def _score(mark: Mark) -> ScoreView | None:
    return ScoreView(**mark._asdict()) if isinstance(mark, Score) else None


def _rejection(verdict: Verdict, marks: Iterable[Mark]) -> str | None:
    if verdict.valid:
        return None if verdict.accepted else "reputation"
    reasons = [mark for mark in marks if not isinstance(mark, Score)]
    reason = mode(reasons) if reasons else None
    return reason.name.lower() if reason else "missing"


def provenance(ledger: Ledger, cid: str) -> Provenance:
    wanted = Cid.parse(cid)
    for record in ledger.models:
        if record.cid == wanted:
            return provenance_of(ledger, record)
    raise NotFoundError(f"{wanted} is not a model of this federation")


def provenance_of(ledger: Ledger, record: ModelRecord) -> Provenance:
    event, contributors = ledger.created, []
    if record.round:
        round_ = ledger.settled[record.round - 1]
        event = round_.closed or event
        paid = {payout.member: payout.reward for payout in round_.payouts}
        accepted = [ledger.members[author] for author in round_.accepted]
        total = sum(member.weight for member in accepted)
        contributors = [
            Contributor(
                address=member.address,
                name=member.name,
                manifest=str(round_.manifests[member.id]),
                share=member.weight / total,
                reward=paid[member.id],
            )
            for member in accepted
        ]
    return Provenance(
        model=str(record.cid),
        digest=record.digest.hex(),
        federation=ledger.address,
        chain_id=ledger.chain_id,
        charter=str(ledger.charter),
        round=record.round,
        block=event.block,
        transaction=event.transaction,
        attesters=ledger.addresses(record.attesters),
        contributors=contributors,
        lineage=[Ancestor(round=r.round, model=str(r.cid)) for r in record.lineage()],
    )


def _member(ledger: Ledger, address: str) -> Member:
    if not is_hex_address(address):
        raise MalformedError("an address is 0x and 40 hexadecimal digits")
    if (member := ledger.by_address.get(to_checksum_address(address))) is None:
        raise NotFoundError(f"{address} is not a member of this federation")
    return member


def _last_attempts(ledger: Ledger) -> list[Round]:
    unsettled = [round_ for round_ in ledger.attempts[-1:] if round_.model is None]
    return ledger.settled + unsettled


def _fraction(points: int) -> float:
    return points / (2 * NEUTRAL)
