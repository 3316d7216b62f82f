"""Sales of a model's key to outsiders."""

from dataclasses import dataclass, field

from node.chain.records import ModelRecord


@dataclass
class Sale:
    number: int
    buyer: str
    model: ModelRecord
    key: bytes
    """The buyer's public one."""
    expires: int
    deliveries: list[bytes] = field(default_factory=list)
    """What members have sent as the sealed key."""
    is_cancelled: bool = False

    @property
    def is_held(self) -> bool:
        """Whether the contract still has the price."""
        return not (self.deliveries or self.is_cancelled)
