"""The federation as a whole."""

from pydantic import BaseModel

from incentives.odds import capture_odds, exposure_odds, majority_odds
from incentives.quorum import EVERYONE
from node.chain.ledger import Ledger
from node.chain.records import VERSION
from node.views.common import Amount


class Odds(BaseModel):
    """For a round, were `hostile` of the `members`, chosen at random, to collude."""

    members: int
    hostile: int
    majority: float
    """That they hold most validators."""
    capture: float
    """That an appeal does not stop them either."""
    capture_in_run: float
    """That this happens in at least one of the federation's rounds."""
    exposure_in_run: float
    """That they can read the others' updates in at least one round."""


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
    settled: int
    """How many rounds have made a model."""
    deadline: int | None
    waiting_for: list[str]
    committee: list[str]
    seats: int
    secure_aggregation: bool
    secrecy: str
    """Who can read a member's update, in words."""
    odds: list[Odds]
    members: int
    amendments: int
    """How many were enacted."""
    budget: Amount
    """What is left."""
    funded: Amount
    paid: Amount
    """Out of the budget, for training and validating."""
    refunded: Amount
    slashed: Amount
    """It goes to other members, or into the budget under contracts 1 to 3."""
    round_reward: Amount
    stake: Amount
    quorum: float = 1.0
    open_membership: bool = False
    model_price: Amount = 0
    proceeds: Amount = 0
    """Of the models that were sold."""


def federation(ledger: Ledger) -> FederationView:
    running = bool(ledger.attempts) and ledger.ending is None
    slashed = sum(member.slashed for member in ledger.members)
    return FederationView(
        quorum=ledger.rules["quorum"] / EVERYONE,
        open_membership=bool(ledger.rules["isOpen"]),
        model_price=ledger.rules["modelPrice"],
        proceeds=sum(member.proceeds for member in ledger.members),
        address=ledger.address,
        chain_id=ledger.chain_id,
        block=ledger.block,
        owner=ledger.owner,
        token=ledger.token,
        charter=str(ledger.charter),
        model=str(ledger.model.cid),
        phase=ledger.phase.label,
        ending=None if ledger.ending is None else ledger.ending.name.lower().replace("_", " "),
        round=ledger.round.number if ledger.attempts else 0,
        rounds=ledger.rules["rounds"],
        settled=len(ledger.settled),
        deadline=ledger.deadline if ledger.deadline and ledger.ending is None else None,
        waiting_for=ledger.addresses(sorted(ledger.due)),
        committee=ledger.addresses(ledger.round.committee if running else ()),
        seats=ledger.rules["committee"],
        secure_aggregation=ledger.is_secure,
        secrecy=secrecy(ledger),
        odds=_odds(ledger),
        members=len(ledger.members),
        amendments=sum(bool(one.is_applied) for one in ledger.proposals),
        budget=ledger.budget,
        funded=ledger.funded,
        paid=ledger.funded + slashed * (ledger.version < VERSION) - ledger.refunded - ledger.budget,
        refunded=ledger.refunded,
        slashed=slashed,
        round_reward=ledger.rules["roundReward"],
        stake=ledger.rules["stake"],
    )


def secrecy(ledger: Ledger) -> str:
    if not ledger.is_secure:
        return "Updates are open: every member and invited auditor can read each of them."
    pair = " If only two members take part, each can work out the other's from the sum."
    return (
        "Updates are secret: members see only their sum, unless all who hold shares collude."
        + pair * (ledger.rules["minMembers"] == 2)
    )


def _odds(ledger: Ledger) -> list[Odds]:
    members = max(sum(member.staked for member in ledger.members), ledger.rules["minMembers"])
    validators = ledger.rules["committee"]
    capture = capture_odds if ledger.version > 1 else majority_odds

    def exposure(hostile: int) -> float:
        return exposure_odds(members, hostile, validators) if ledger.is_secure else 1.0

    return [
        Odds(
            members=members,
            hostile=hostile,
            majority=majority_odds(members, hostile, validators),
            capture=(each := capture(members, hostile, validators)),
            capture_in_run=1 - (1 - each) ** ledger.rules["rounds"],
            exposure_in_run=1 - (1 - exposure(hostile)) ** ledger.rules["rounds"],
        )
        for hostile in sorted({max(members // 5, 1), max(2 * members // 5, 1)})
    ]
