"""What the parties to a secure sum tell each other, and how one of them can be at fault."""

from enum import IntEnum
from typing import Annotated

import msgspec
from msgspec import Meta

from fedledger.errors import FedledgerError
from node.config.settings import MAX_MEMBERS

Bytes32 = Annotated[bytes, Meta(min_length=32, max_length=32)]


class Step(IntEnum):
    DEAL = 0
    """Each author: a `Dealing`."""
    HOLD = 1
    """Each holder: the dealings whose masked vector it was to fetch, and has."""
    RESCUE = 2
    """Each holder: those that no holder has listed, but whose masked vector it could fetch."""
    COMMIT = 3
    """Each holder: a `Commitment`, or nothing if it has revealed a sum of other authors."""
    REVEAL = 4
    """Each holder: the key to its part of the sum."""
    PROBE = 5
    """The first holder: a `Proposal`."""
    APPROVE = 6
    """Each holder: its salt."""
    OPEN = 7
    """Each holder: an `Opening`."""
    ACKNOWLEDGE = 8
    """Each author: its secret key for each holder whose numbers it disputes."""
    CLOSE = 9
    """Each holder: the acknowledgements that it got."""

    @property
    def is_authors(self) -> bool:
        return self in (Step.DEAL, Step.ACKNOWLEDGE)


class _Body(msgspec.Struct, array_like=True, frozen=True):
    pass


class Statement(_Body, tag=True, frozen=True):
    """One member's signed word in one step."""

    attempt: int
    member: Annotated[int, Meta(ge=0, lt=MAX_MEMBERS)]
    step: Step
    after: Bytes32
    """A hash of the statements that it answers."""
    body: bytes
    in_blob: bool
    """The body is too long for a message, and this has the digest of its blob."""
    signature: bytes = b""


class Dealing(_Body, frozen=True):
    keys: list[Bytes32]
    """A one-time public key for each holder."""
    masked: Bytes32
    record: Bytes32 = bytes(32)
    """The blob of a `JointRecord`, if the authors trained together."""


class JointRecord(_Body, frozen=True):
    weights: dict[int, int]
    """Of all who took part."""
    sums: list[bytes]


class Commitment(_Body, frozen=True):
    part: Bytes32
    """A blob under a key of its own."""
    salt_hash: Bytes32


class Proposal(_Body, frozen=True):
    probes: Bytes32
    slope: float
    """The gradient's norm, which the probe does not keep."""
    is_screened: bool = False
    """Whether the blob also has the screens' directions."""
    layer: str = ""
    patterns: list[list[float]] = []
    """To take out of that layer's change."""


class Row(_Body, frozen=True):
    has_masked: bool
    products: list[int]


class Opening(_Body, frozen=True):
    probes: Bytes32
    dither_seed: Bytes32
    is_scored: bool
    """A sum that is too long is not scored."""
    is_screened: bool
    rows: dict[int, Row]

    def without_rows(self) -> Opening:
        return msgspec.structs.replace(self, rows={})


class Cause(IntEnum):
    SILENT = 1
    MALFORMED = 2
    EQUIVOCATED = 3
    ALTERED_SUM = 4
    ALTERED_SCORE = 5
    FALSE_PROBE = 6
    TOO_FEW = 7
    OTHER_AUTHORS = 8
    OVERFLOW = 9
    LEFT_MIDWAY = 10

    @property
    def words(self) -> str:
        return _WORDS[self]


_WORDS = {
    Cause.SILENT: "withheld its part of a step",
    Cause.MALFORMED: "signed something that the protocol does not allow",
    Cause.EQUIVOCATED: "signed two different statements for one step",
    Cause.ALTERED_SUM: "altered its part of the sum",
    Cause.ALTERED_SCORE: "altered an author's score",
    Cause.FALSE_PROBE: "published a false probe",
    Cause.TOO_FEW: "too few members took part to keep each update secret",
    Cause.OTHER_AUTHORS: "a sum of other authors was already revealed",
    Cause.OVERFLOW: "the sum or an update was longer than the radius allows",
    Cause.LEFT_MIDWAY: "a member who had trained with the others did not deal its part",
}


class SumFailedError(FedledgerError):
    """The attempt cannot give a model."""

    def __init__(self, cause: Cause, holder: int | None = None) -> None:
        super().__init__(cause.words)
        self.cause, self.holder = cause, holder
