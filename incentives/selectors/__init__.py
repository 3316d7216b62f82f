"""Who trains next. Validators must agree, so selectors keep to exactly rounded arithmetic."""

import hashlib
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from incentives.draw import draw_by_weight
from incentives.settlement import NEUTRAL


class Candidate(NamedTuple):
    member: int
    weight: int
    reputation: int = NEUTRAL
    loss: float = 0.0
    """As it last declared, like `seconds`."""
    seconds: float = math.inf
    """After a turn that it missed, the deadline's."""
    turn: int = 0
    """The last round that it was chosen for, or 0."""
    paid_turn: int = 0


@dataclass(frozen=True)
class Pool:
    round: int
    """The one to choose for."""
    count: int
    """The most that may be chosen."""
    candidates: Sequence[Candidate]
    utilities: Sequence[float] = ()
    """Of each round so far: Σ weight · loss over those who trained."""
    seed: bytes = b""
    _tickets: Iterator[int] = field(default_factory=itertools.count)

    def draw(self, chances: Mapping[int, float], count: int) -> list[int]:
        """Up to `count` members, without replacement. Even a chance of 0 comes up in the end."""
        most = max(chances.values(), default=0) or 1
        weights = {member: int(chance / most * 2**60) or 1 for member, chance in chances.items()}
        tickets = itertools.islice(self._tickets, min(count, len(weights)))
        hashes = (hashlib.sha256(self.seed + ticket.to_bytes(8)).digest() for ticket in tickets)
        return draw_by_weight(weights, map(int.from_bytes, hashes))

    def shuffled(self) -> list[Candidate]:
        def place(candidate: Candidate) -> bytes:
            return hashlib.sha256(self.seed + candidate.member.to_bytes(2)).digest()

        return sorted(self.candidates, key=place)
