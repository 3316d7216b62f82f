"""Amendments to a running federation, and the members' votes on them."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

NOBODY = "0x" + "00" * 20
DIGEST_BYTES = 32


class Change(IntEnum):
    ADMIT = 0
    REMOVE = 1
    REPLACE_KEY = 2
    WEIGHT = 3
    SETTINGS = 4
    ROUNDS = 5
    END = 6

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", "-")


class Amendment(NamedTuple):
    change: Change
    account: str = NOBODY
    successor: str = NOBODY
    amount: int = 0
    """A weight, or how many rounds to add."""
    name: str = ""


class Predecessor(NamedTuple):
    """The model of an earlier federation from which this one started."""

    chain_id: int
    federation: str
    first_block: int
    round: int
    model: bytes


@dataclass
class Proposal:
    number: int
    proposer: str
    amendment: Amendment
    subject: int | None
    """The member whom it is about."""
    expires: int
    data: bytes
    """Settings as JSON, or a secret's SHA-256 and then that secret sealed to each who stays."""
    votes: dict[int, bool] = field(default_factory=dict)
    has_passed: bool = False
    is_applied: bool | None = None
    """None until it is enacted."""
    after_round: int | None = None
    """How many rounds had settled by then."""
    enacted_at: int = 0
    """The number of that event."""

    def has_expired(self, now: float) -> bool:
        return not self.has_passed and now > self.expires

    @property
    def rotation(self) -> bytes:
        """The digest of the secret with which it changes the federation's key, if it does."""
        rotates = self.amendment.change in (Change.REMOVE, Change.REPLACE_KEY)
        return self.data[:DIGEST_BYTES] if rotates and len(self.data) > DIGEST_BYTES else b""
