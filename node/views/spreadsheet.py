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
    """A validator that did not train has a row with only its fee, which is part of the reward."""
    yield "name", "address", "round", "accepted", "reputation", "reward", "debt", "fee"
    names = [(as_text(member.name), member.address) for member in ledger.members]
    for round_ in ledger.settled:
        for payout in round_.payouts:
            member, fee = payout.member, round_.fees.get(payout.member, 0)
            verdict = (int(member in round_.weights), fraction(payout.reputation))
            yield *names[member], round_.number, *verdict, payout.reward + fee, payout.debt, fee
        for member in sorted(round_.fees.keys() - round_.manifests.keys()):
            fee = round_.fees[member]
            yield *names[member], round_.number, 0, "", fee, 0, fee
