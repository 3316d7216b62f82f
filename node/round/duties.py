"""The round's state machine: from what the chain says to what one member does next."""

from enum import Enum, auto
from typing import NamedTuple

from node.chain.ledger import Ledger
from node.chain.records import Member, Phase, Status


class Action(Enum):
    JOIN = auto()
    REPORT_BACK = auto()
    REVEAL_SEED = auto()
    TRAIN = auto()
    SCORE = auto()
    REVEAL = auto()
    ATTEST = auto()
    FOLLOW = auto()
    FINISH = auto()


class Duty(NamedTuple):
    action: Action
    attempt: int
    phase: Phase


_WHEN_DUE = {
    Phase.SEED: Action.REVEAL_SEED,
    Phase.SUBMIT: Action.TRAIN,
    Phase.SCORE: Action.SCORE,
    Phase.REVEAL: Action.REVEAL,
    Phase.ATTEST: Action.ATTEST,
}


def duty_of(ledger: Ledger, member: Member, url: str, may_rejoin: bool) -> Duty:
    if ledger.phase is Phase.ENDED or (member.status is Status.LEFT and not may_rejoin):
        action = Action.FINISH
    elif not member.staked:
        action = Action.JOIN
    elif owes_reveal(ledger, member) and member.id in ledger.due:
        action = _WHEN_DUE[ledger.phase]
    elif member.status is Status.DORMANT or member.url != url:
        action = Action.REPORT_BACK
    else:
        action = _WHEN_DUE[ledger.phase] if member.id in ledger.due else Action.FOLLOW
    return Duty(action, ledger.attempt, ledger.phase)


def owes_reveal(ledger: Ledger, member: Member) -> bool:
    """Whether going offline now would cost stake."""
    if ledger.phase is Phase.SCORE:
        return member.id in ledger.round.commitments
    return ledger.phase in (Phase.SEED, Phase.REVEAL) and member.id in ledger.due
