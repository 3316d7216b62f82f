"""How much gas a transaction is given."""

from incentives.draw import MAX_APPEAL_COMMITTEE

MAX_TRANSACTION_GAS = 2**24
"""EIP-7825."""


def round_gas(members: int, updates: int, validators: int) -> int:
    """Enough for a call that turns out to close its phase. The contract's tests hold it to this."""
    drawing = 40_000 * min(members, MAX_APPEAL_COMMITTEE) + 12_000 * members
    judging = updates * (3_000 * validators + 25 * validators**2)
    return min(500_000 + drawing + judging, MAX_TRANSACTION_GAS)
