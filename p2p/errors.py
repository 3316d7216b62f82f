"""What can go wrong with blocks and with what peers send."""

from fedledger.errors import FedledgerError


class MalformedError(FedledgerError):
    """Bytes from a peer or a file do not follow their format."""


class BlockMissingError(FedledgerError):
    """Nobody who was asked has the block."""


class BlockAlteredError(FedledgerError):
    """A stored block no longer hashes to its CID."""


class StoreError(FedledgerError):
    """The block store itself cannot be reached, read or written."""
