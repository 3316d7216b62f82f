"""The round's state machine: from what the chain says to what one member does next."""

from enum import Enum, auto
from typing import NamedTuple

from node.chain.ledger import Ledger, Stage
from node.chain.records import Member, Phase, Status


class Action(Enum):
    JOIN = auto()
    REPORT_BACK = auto()
    COMMIT_SEED = auto()
    REVEAL_SEED = auto()
    TRAIN = auto()
    DEAL = auto()
    """In a secure round, beside whatever else an author has to do."""
    SCORE = auto()
    REVEAL = auto()
    ATTEST = auto()
    FOLLOW = auto()
    FINISH = auto()


class Duty(NamedTuple):
    action: Action
    stage: Stage
    ledger: Ledger
    """A reorg replaces it, and so starts every duty afresh."""


_WHEN_DUE = {
    Phase.SEED: Action.COMMIT_SEED,
    Phase.SEED_REVEAL: Action.REVEAL_SEED,
    Phase.SUBMIT: Action.TRAIN,
    Phase.SCORE: Action.SCORE,
    Phase.REVEAL: Action.REVEAL,
    Phase.ATTEST: Action.ATTEST,
}


def duty_of(ledger: Ledger, member: Member, url: str, may_rejoin: bool) -> Duty:
    lacks_key = ledger.is_secure and not member.share_key
    is_away = member.status is Status.DORMANT or member.url != url or lacks_key
    is_out = member.status is Status.REMOVED or (member.status is Status.LEFT and not may_rejoin)
    if ledger.phase is Phase.ENDED or is_out:
        action = Action.FINISH
    elif ledger.attempt < member.suspended_until:
        action = Action.FOLLOW
    elif not member.staked:
        action = Action.JOIN
    elif is_away and not owes_reveal(ledger, member):
        action = Action.REPORT_BACK
    else:
        action = _WHEN_DUE[ledger.phase] if member.id in ledger.due else Action.FOLLOW
    return Duty(action, ledger.stage, ledger)


def owes_reveal(ledger: Ledger, member: Member) -> bool:
    """Whether going offline now would cost stake: only a part of the seed does."""
    if ledger.phase is Phase.SEED:
        return member.id in ledger.asked - ledger.due
    return ledger.phase is Phase.SEED_REVEAL and member.id in ledger.due
