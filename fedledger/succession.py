"""Reads the last model of an earlier federation, for a new one to start from."""

from pathlib import Path

from fedledger.auditing import read_federation_key
from fedledger.blocking import wait_for
from fedledger.federation import Federation
from node.archive.reader import Archive
from node.errors import ConfigError
from node.lifecycle.inheritance import Inheritance


def inheritance_from(place: str | Path, key: str | Path | None = None) -> Inheritance:
    """`place` is a federation's folder, or its archive together with its `federation.key`."""
    if not Path(place).is_file():
        return Federation.open(place).inheritance()
    if key is None:
        raise ConfigError(f"the models in {place} are encrypted; give its --federation-key")
    with Archive.open(Path(place)) as archive:
        return wait_for(Inheritance.read(archive.ledger(), archive.store, read_federation_key(key)))
