"""What a devnet run gives back, and keeps as `report.json`."""

from typing import Any, Literal

from pydantic import BaseModel

from node.views import PeerView


class RoundResult(BaseModel):
    round: int
    accuracy: float | None
    """The task's main metric, on test data that no peer sees."""
    loss: float | None
    seconds: float
    simulated_seconds: float | None = None
    """The wait for the slowest trainer, at the peers' simulated speeds."""
    gas: int
    """Of all transactions to the federation in this round, void attempts included."""
    updates: int
    accepted: int
    appealed: bool = False
    model: str
    metric: str | None = None
    """The name of what `accuracy` holds."""
    metrics: dict[str, float | None] = {}


class PeerResult(PeerView):
    behaviour: str
    accuracy: float | None = None
    """Of the last model, or of its personal one, on its own hold-out."""


class Fairness(BaseModel):
    accuracy_mean: float | None
    accuracy_spread: float | None
    """The standard deviation of the peers' accuracies."""
    worst_decile: float | None
    selection: float | None
    """Jain's index of how often each peer trained."""
    pay_correlation: float | None
    """With the sum of each peer's median shared scores."""
    equal_opportunity: list[float | None] | None
    """By class, if the task has `groups`."""


class DevnetReport(BaseModel):
    version: Literal[1] = 1
    federation: str
    token: str
    model: str
    dir: str
    config: dict[str, Any]
    rounds: list[RoundResult]
    peers: list[PeerResult]
    fairness: Fairness | None = None
    backdoor_success: float | None = None
    """With `backdoor` peers: the share of triggered test samples that the last model falls for."""
