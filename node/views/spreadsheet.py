"""Rewards as CSV, in which members' names stay text."""

import csv
import io
import re
from collections.abc import Iterator

from node.chain.ledger import Ledger
from node.views.common import fraction

_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_READ_AS_VALUE = re.compile(
    rf"[\W\d_]|(true|false|({_MONTH})[a-z]*\W*\d[\W\d]*)\s*$", re.IGNORECASE
)


def rewards_by_member(ledger: Ledger) -> Iterator[tuple[object, ...]]:
    yield "name", "address", "weight", "reputation", "rewards", "claimed", "claimable", "debt"
    for m in ledger.members:
        amounts = (m.rewards, m.claimed, m.rewards - m.claimed, m.debt)
        yield as_text(m.name), m.address, m.weight, fraction(m.reputation), *amounts


def rewards_by_round(ledger: Ledger) -> Iterator[tuple[object, ...]]:
    yield "name", "address", "round", "accepted", "reputation", "reward", "debt"
    names = [(as_text(member.name), member.address) for member in ledger.members]
    for round_ in ledger.settled:
        for verdict, (member, *outcome) in zip(round_.verdicts, round_.payouts, strict=True):
            standing = (fraction(outcome[0]), *outcome[1:])
            yield *names[member], round_.number, int(verdict.accepted), *standing


def as_csv(rows: Iterator[tuple[object, ...]]) -> bytes:
    """Names come first and quoted, so that they stay whole where the separator is a semicolon.
    The byte-order mark tells Excel that this is UTF-8."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return text.getvalue().encode("utf-8-sig")


def as_text(name: str) -> str:
    """An apostrophe keeps a spreadsheet from seeing a formula, a number or a date."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return "'" + name if _READ_AS_VALUE.match(name) else name
