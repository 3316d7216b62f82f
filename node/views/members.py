"""Members, their reputation and their rewards."""

from pydantic import BaseModel

from node.chain.ledger import Ledger
from node.chain.records import Member
from node.views.common import ALL_ROUNDS, Amount, fraction, member_at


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


def peers(ledger: Ledger) -> list[PeerView]:
    return [peer_of(member) for member in ledger.members]


def peer(ledger: Ledger, address: str) -> PeerView:
    return peer_of(member_at(ledger, address))


def peer_of(member: Member) -> PeerView:
    return PeerView(
        address=member.address,
        name=member.name,
        status=member.status.name.lower(),
        weight=member.weight,
        url=member.url,
        reputation=fraction(member.reputation),
        rewards=member.rewards,
        claimable=member.rewards - member.claimed,
        debt=member.debt,
        stake=member.stake,
        slashed=member.slashed,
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
    return RewardsView(
        address=member.address,
        rewards=member.rewards,
        claimed=member.claimed,
        claimable=member.rewards - member.claimed,
        debt=member.debt,
        history=[
            RewardPoint(round=n, reward=p.reward, debt=p.debt)
            for n, p in member.history
            if n in span
        ],
    )
