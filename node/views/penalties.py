"""What the contract did to a member, and why."""

from pydantic import BaseModel

from node.chain.ledger import SEED_PHASES, Ledger
from node.chain.records import Penalty
from node.secure.messages import Cause
from node.views.common import Amount


class PenaltyView(BaseModel):
    member: str
    round: int
    """In which it happened, or before which."""
    kind: str
    """Slashed, barred, suspended, dormant or out of stake."""
    amount: Amount
    reason: str
    transaction: str


def penalty_of(ledger: Ledger, penalty: Penalty) -> PenaltyView:
    return PenaltyView(
        member=ledger.members[penalty.member].address,
        round=penalty.round,
        kind=penalty.kind,
        amount=penalty.amount,
        reason=_reason(penalty),
        transaction=penalty.transaction,
    )


def words_for_cause(cause: int) -> str:
    """What the validator did who is blamed for a secure sum."""
    return Cause(cause).words if cause in Cause else "spoiled the sum"


def _reason(penalty: Penalty) -> str:
    missed = f"missed the deadline of the {penalty.phase.label} phase"
    match penalty.kind, penalty.phase in SEED_PHASES:
        case "slashed", True:
            return "It did not reveal its part of the seed."
        case "slashed", False:
            return "As a validator, it committed to scores and did not reveal them."
        case "barred", True:
            return "It did not reveal its part of the seed, and is on no first committee again."
        case "barred", False:
            deed = missed if penalty.blame is None else words_for_cause(penalty.blame)
            return f"As a validator it {deed}. It can be drawn again from round {penalty.until}."
        case "suspended", _:
            return (
                "Three or more of its updates in a row were missing or refused. "
                f"It can report back from attempt {penalty.until}."
            )
        case "out of stake", _:
            return f"It {missed}, and has less stake left than one penalty."
        case _:
            return f"It {missed}, and the deadline before that."
