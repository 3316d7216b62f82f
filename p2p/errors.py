"""The root of every fedledger error, and the errors of blocks."""


class FedledgerError(Exception):
    """Something that the user can act on; the message says what happened and what to do."""


class MalformedError(FedledgerError):
    """Bytes from a peer or a file do not follow their format."""


class BlockMissingError(FedledgerError):
    """Nobody who was asked has the block."""


class BlockAlteredError(FedledgerError):
    """A stored block no longer hashes to its CID."""


class StoreError(FedledgerError):
    """The block store itself cannot be reached, read or written."""
