"""What a devnet's peers tell the launcher, which the chain does not show."""

from dataclasses import dataclass

from node.chain.ledger import Stage
from node.round.board import Stall


@dataclass(frozen=True)
class Absent:
    address: str
    stage: Stage | None = None
    """In which it will not act; None if it is gone for good."""


@dataclass(frozen=True)
class Waiting:
    """It has done its own part of that stage."""

    address: str
    stage: Stage


@dataclass(frozen=True)
class Stalled:
    """A validator waits for statements of a secure sum, or with None no longer does."""

    address: str
    stage: Stage
    stall: Stall | None


@dataclass(frozen=True)
class Slow:
    """One computation is taking long."""

    message: str


@dataclass(frozen=True)
class Traffic:
    sent: dict[tuple[str, str], int]


@dataclass(frozen=True)
class Failed:
    message: str


type News = Absent | Waiting | Stalled | Slow | Traffic | Failed
