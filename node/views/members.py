"""Members, their reputation and their rewards."""

from collections import Counter

from pydantic import BaseModel

from incentives.settlement import PAR
from node.chain.ledger import Ledger
from node.chain.records import VERSION, Member
from node.views.common import ALL_ROUNDS, Amount, fraction, member_at
from node.views.track_record import track_records


class PeerView(BaseModel):
    address: str
    name: str
    status: str
    weight: int
    url: str
    reputation: float
    contribution: float | None = None
    """Its Shapley values so far for each unit of weight, where an average member has 1."""
    rewards: Amount
    fees: Amount = 0
    """The part of the rewards that is for validating, or from others' penalties."""
    proceeds: Amount = 0
    """The part of the rewards that is from models that were sold."""
    claimable: Amount
    debt: Amount
    """Only under contracts 1 to 3, which have no contribution."""
    stake: Amount
    slashed: Amount
    updates: int
    """In settled rounds."""
    rejections: int
    validated: int
    """How many committees it has sat on."""
    faults: int
    """In how many of them it was at fault."""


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
    fee: Amount
    """Is part of the reward."""
    debt: Amount


class RewardsView(BaseModel):
    address: str
    rewards: Amount
    claimed: Amount
    claimable: Amount
    debt: Amount
    history: list[RewardPoint]


def peers(ledger: Ledger) -> list[PeerView]:
    return [peer_of(ledger, member) for member in ledger.members]


def peer(ledger: Ledger, address: str) -> PeerView:
    return peer_of(ledger, member_at(ledger, address))


def peer_of(ledger: Ledger, member: Member) -> PeerView:
    record = track_records(ledger)[member.id]
    return PeerView(
        address=member.address,
        name=member.name,
        status=member.status.name.lower(),
        weight=member.weight,
        url=member.url,
        reputation=fraction(member.reputation),
        contribution=member.contribution / PAR if ledger.version == VERSION else None,
        rewards=member.rewards,
        fees=sum(amount for _, amount in member.fees),
        proceeds=member.proceeds,
        claimable=member.rewards - member.claimed,
        debt=member.debt,
        stake=member.stake,
        slashed=member.slashed,
        updates=len(member.history),
        rejections=record.rejections.total(),
        validated=record.validated,
        faults=len(record.faults),
    )


def reputation(ledger: Ledger, address: str, span: range = ALL_ROUNDS) -> ReputationView:
    member = member_at(ledger, address)
    return ReputationView(
        address=member.address,
        reputation=fraction(member.reputation),
        points=member.reputation,
        history=[
            ReputationPoint(round=number, reputation=fraction(payout.reputation))
            for number, payout in member.history
            if number in span
        ],
    )


def rewards(ledger: Ledger, address: str, span: range = ALL_ROUNDS) -> RewardsView:
    member = member_at(ledger, address)
    payouts, fees = dict(member.history), Counter[int]()
    for number, amount in member.fees:
        fees[number] += amount

    def point(number: int) -> RewardPoint:
        reward, debt = (one.reward, one.debt) if (one := payouts.get(number)) else (0, 0)
        return RewardPoint(round=number, reward=reward + fees[number], fee=fees[number], debt=debt)

    return RewardsView(
        address=member.address,
        rewards=member.rewards,
        claimed=member.claimed,
        claimable=member.rewards - member.claimed,
        debt=member.debt,
        history=[point(number) for number in sorted({*payouts, *fees}) if number in span],
    )
