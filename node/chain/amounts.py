"""Token amounts as people read them."""

from decimal import Context, Decimal


def in_tokens(units: int, decimals: int) -> str:
    """To six significant digits, but with every whole token."""
    amount = Decimal(f"{units}e-{decimals}")
    digits = Context(max(6, amount.adjusted() + 1))
    return f"{digits.create_decimal(amount).normalize(digits):,f} tokens"
