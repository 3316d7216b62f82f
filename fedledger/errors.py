"""The root of every error that fedledger raises on purpose.

All packages may import this module, and it imports nothing.
"""


class FedledgerError(Exception):
    """Something that the user can act on; the message says what happened and what to do."""
