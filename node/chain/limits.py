"""How much goes into one transaction."""

from incentives.draw import APPEAL_COMMITTEE

MAX_TRANSACTION_GAS = 2**24
"""EIP-7825."""
MAX_REGISTERED, MAX_SHEET_BYTES = 768, 100_000
"""Nodes refuse a transaction of more than 128 KiB."""
APPROVAL_GAS = 150_000
"""Three times what a plain token needs."""


def round_gas(members: int, amendments: int = 0) -> int:
    """Enough for a call that turns out to close its phase. The contract's tests hold it to this."""
    validating = 90_000 * min(members, APPEAL_COMMITTEE)
    return min(500_000 + validating + 25_000 * members + 200_000 * amendments, MAX_TRANSACTION_GAS)


def sale_gas(members: int) -> int:
    return 150_000 + 10_000 * members
