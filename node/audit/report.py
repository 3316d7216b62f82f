"""What an audit found."""

from collections import Counter
from typing import Literal

from pydantic import BaseModel, Field, computed_field

from node.api.views import Provenance
from p2p.errors import BlockMissingError

Kind = Literal["discrepancy", "unchecked"]


class Finding(BaseModel):
    kind: Kind
    round: int | None
    blob: str | None
    message: str

    def __str__(self) -> str:
        place = [f"round {self.round}"] * (self.round is not None)
        place += [f"blob {self.blob}"] * (self.blob is not None)
        return ": ".join(filter(None, (", ".join(place), self.message)))


class Report(BaseModel):
    chain_id: int
    contract: str
    head_block: int
    head_hash: str
    checked: Counter[str] = Field(default_factory=Counter)
    """How many committees, payouts, blobs and aggregates were found right."""
    findings: list[Finding] = []
    model: Provenance | None = None
    not_proved: list[str] = [
        "that hold-out scores were honest: the hold-outs never leave their members",
        "that shared-set scores were honest: this audit does not recompute them",
        "what any member trained on",
        "that this is the chain everyone else sees: confirm the head hash with another node",
    ]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def result(self) -> Literal["verified", "discrepancy", "unchecked"]:
        kinds = {finding.kind for finding in self.findings}
        return "discrepancy" if "discrepancy" in kinds else "unchecked" if kinds else "verified"

    def add(self, kind: Kind, message: str, round_: int | None = None, blob: object = None) -> None:
        name = None if blob is None else str(blob)
        self.findings.append(Finding(kind=kind, round=round_, blob=name, message=message))

    def add_unreadable(self, what: str, error: Exception, round_: int, blob: object) -> None:
        kind: Kind = "unchecked" if isinstance(error, BlockMissingError) else "discrepancy"
        self.add(kind, f"{what}: {error}", round_, blob)
