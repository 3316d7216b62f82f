"""What an audit found."""

from bisect import insort
from collections import Counter
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, Field, computed_field

from node.audit.card import Card
from node.views import ProposalView, Provenance
from p2p.errors import BlockMissingError

Kind = Literal["discrepancy", "unchecked"]

CONFIRM_HEAD = "that this is the chain everyone else sees: confirm the head hash with another node"
_FAILURES = {
    "discrepancy": "Not verified: the record does not hold up.",
    "unchecked": "Not verified: some evidence is missing.",
}
_CLAIMS = {
    "headers": "{} block headers lead to the head hash, and prove every event of the federation.",
    "committees": "{} committees are those that their seeds draw, and kept to their commitments.",
    "slates": "{} choices of the next round's trainers are the selector's.",
    "payouts": "{} payouts, with their reputations, follow from the revealed scores.",
    "blobs": "{} stored updates, sums and models hash to what the chain records.",
    "aggregates": "{} models are, bit for bit, the aggregate of their round's accepted updates.",
    "score sheets": "{} score sheets have the scores that the shared validation set gives.",
    "gradients": "{} secure rounds were scored against the gradient that the shared set gives.",
    "task files": "{} files of the task are the ones that the federation agreed on.",
}


class Finding(BaseModel):
    kind: Kind
    round: int | None
    blob: str | None
    message: str

    def __str__(self) -> str:
        place = [f"round {self.round}"] * (self.round is not None)
        place += [f"blob {self.blob}"] * (self.blob is not None)
        return ": ".join(filter(None, (", ".join(place), self.message)))


class AuditedFile(BaseModel):
    name: str
    sha256: str


class Report(BaseModel):
    """`result` says whether the models and the pay are right, and `incidents` who misbehaved."""

    chain_id: int
    contract: str
    head_block: int
    head_hash: str
    audited_at: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    checked: Counter[str] = Field(default_factory=Counter)
    """How many of each kind of evidence were found right."""
    head_confirmed_by: str | None = None
    misreported: list[str] = []
    """The validators whose shared-set scores were wrong."""
    incidents: list[str] = []
    """Misbehaviour that the protocol overcame, and what it may have exposed."""
    skipped: list[str] = []
    """What an audit with the key and the task would also check."""
    patterns_removed_in: list[int] = []
    """The secure rounds in which the `foreign` screen took something out of the sum."""
    findings: list[Finding] = []
    """Discrepancies come first."""
    file: AuditedFile | None = None
    model: Provenance | None = None
    card: Card | None = None
    amendments: list[ProposalView] = []
    """Those that were enacted."""
    predecessors: list[Provenance] = []
    """The models of earlier federations that the first model goes back to, the latest first."""
    not_proved: list[str] = [
        "that hold-out scores were honest: the hold-outs never leave their members",
        "that a validator which reported an update as missing did not get it",
        "what any member trained on, or that a loss or speed which it declared is true",
        CONFIRM_HEAD,
    ]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def result(self) -> Literal["verified", "discrepancy", "unchecked"]:
        kinds = {finding.kind for finding in self.findings}
        return "discrepancy" if "discrepancy" in kinds else "unchecked" if kinds else "verified"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def proved(self) -> list[str]:
        return [claim.format(self.checked[k]) for k, claim in _CLAIMS.items() if self.checked[k]]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> str:
        if self.result in _FAILURES:
            return _FAILURES[self.result]
        if self.skipped:
            skipped = " and ".join(self.skipped)
            return f"Verified in part: nothing is wrong, but {skipped} were not checked."
        return "Verified. The models and the pay are right."

    def scores_not_proved(self, reason: str, could_be: bool = True) -> None:
        self.skipped += ["the scores"] * (could_be and "the scores" not in self.skipped)
        self.not_proved.insert(0, f"that shared-set scores were honest: {reason}")

    def add(self, kind: Kind, message: str, round_: int | None = None, blob: object = None) -> None:
        name = None if blob is None else str(blob)
        finding = Finding(kind=kind, round=round_, blob=name, message=message)
        insort(self.findings, finding, key=lambda one: (one.kind, one.round is None))

    def add_unreadable(self, what: str, error: Exception, round_: int, blob: object) -> None:
        if type(error) is BlockMissingError:  # Its message names a folder of this machine.
            self.add("unchecked", f"{what} is absent, in whole or in part", round_, blob)
        else:
            kind: Kind = "unchecked" if isinstance(error, BlockMissingError) else "discrepancy"
            self.add(kind, f"{what}: {error}", round_, blob)
