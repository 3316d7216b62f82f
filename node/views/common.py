"""What the views share."""

import re
from typing import Annotated

from eth_utils.address import to_checksum_address
from pydantic import PlainSerializer

from incentives.settlement import NEUTRAL
from node.chain.ledger import Ledger
from node.chain.records import Member
from node.errors import NotFoundError
from p2p.errors import MalformedError

ADDRESS = "^(0[xX])?[0-9a-fA-F]{40}$"
ALL_ROUNDS = range(2**24)

Amount = Annotated[int, PlainSerializer(str, return_type=str, when_used="json")]
"""In the token's smallest unit; in JSON, a decimal string."""


def member_at(ledger: Ledger, address: str) -> Member:
    if not re.fullmatch(ADDRESS, address):
        raise MalformedError("an address is 0x and 40 hexadecimal digits")
    if (member := ledger.by_address.get(to_checksum_address(address.lower()))) is None:
        raise NotFoundError(f"{address} is not a member of this federation")
    return member


def fraction(points: int) -> float:
    return points / (2 * NEUTRAL)
