"""What a devnet or a node has seen that the chain does not record: quality and traffic."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from node.storage.home import Home
from p2p.files import write_atomic


class Measure(BaseModel):
    round: int
    accuracy: float | None
    loss: float | None
    gas: int | None = None
    metric: str | None = None
    """The name of what `accuracy` holds."""
    metrics: dict[str, float | None] = {}


class Flow(BaseModel):
    source: str
    target: str
    bytes: int


class Observations(BaseModel):
    version: Literal[1] = 1
    source: Literal["test", "holdout"] = "test"
    """A devnet's test data, or this member's hold-out."""
    rounds: list[Measure] = []
    traffic: list[Flow] = []

    @classmethod
    def read(cls, home: Home) -> Self:
        """A devnet's report has the same rounds, and stands in where nothing else was kept."""
        for path in (home.observations_path, home.folder / "report.json"):
            with suppress(OSError, ValidationError):
                return cls.model_validate_json(path.read_bytes())
        return cls()

    def save(self, home: Home) -> None:
        write_atomic(home.observations_path, self.model_dump_json().encode(), durable=False)


def flows_of(counts: Iterable[tuple[tuple[str, str], int]]) -> list[Flow]:
    return [Flow(source=source, target=target, bytes=n) for (source, target), n in counts]
