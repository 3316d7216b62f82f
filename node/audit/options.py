"""What an audit is given besides the evidence."""

from pathlib import Path
from typing import NamedTuple


class AuditOptions(NamedTuple):
    key: bytes | None = None
    model: Path | None = None
    task: Path | None = None
    """A folder whose code the auditor is willing to run."""
    data: Path | None = None
    scores: bool = True
