"""Rewards as CSV, in which members' names stay text."""

from collections.abc import Iterator

from node.chain.ledger import Ledger
from node.system.spreadsheet import as_text
from node.views.common import fraction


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
