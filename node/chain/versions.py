"""The ledger that suits a contract's version."""

from node.chain.ledger import Ledger
from node.chain.records import VERSION, Event
from node.errors import ChainError
from node.legacy.ledger import LegacyLedger


def open_ledger(chain_id: int, address: str, created: Event) -> Ledger:
    if not 1 <= (version := created.fields["version"]) <= VERSION:
        raise ChainError(f"the contract is of version {version}; upgrade fedledger")
    return (Ledger if version == VERSION else LegacyLedger)(chain_id, address, created)
