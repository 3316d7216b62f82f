"""What a round needs of a kind of model."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, NamedTuple, Protocol

from node.chain.records import ModelRecord, Round
from node.learning.model.codec import Model, State
from node.learning.model.schema import Readable
from node.secure.messages import JointRecord
from node.secure.tally import Result
from node.secure.terms import Clipping, Terms
from node.system.concurrency import Compute

if TYPE_CHECKING:
    from node.learning.training.learner import Learner
    from node.round.joint_sums import JointSums


class Turn(NamedTuple):
    """One member's in one round."""

    round: Round
    base: Model
    learner: Learner
    seed: int
    compute: Compute
    alone: Callable[[], Awaitable[bytes]]
    """Trains on the member's own data."""
    together: JointSums


class Trained(NamedTuple):
    update: bytes
    record: JointRecord | None = None
    """Of the sums that it took with the other trainers."""


class ModelFamily(Protocol):
    async def train(self, turn: Turn) -> Trained: ...

    def evaluate(self, learner: Learner, round_: Round, base: Model, own: Trained) -> Readable:
        """The gradient on the member's hold-out, against whose sum the updates are scored."""

    def clipping(self, base: Model) -> Clipping: ...

    def combine(self, round_: Round, base: State, result: Result, terms: Terms) -> State:
        """What follows from a secure sum, with the same bits on any machine."""

    def verify(self, record: ModelRecord, before: Model, after: Model) -> None:
        """Raises MalformedError for a model that no honest committee could have made."""
