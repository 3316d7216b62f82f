"""When members stop waiting for each other. They take turns, so that usually only one pays."""

import asyncio
import logging

from node.chain.indexer import Indexer
from node.chain.ledger import Ledger
from node.chain.membership import Membership
from node.chain.records import Phase, Status
from node.errors import ChainError
from node.system.concurrency import at_most

log = logging.getLogger(__name__)


_WINDOWS = {Phase.SUBMIT: "submitSeconds", Phase.SCORE: "scoreSeconds"}


def fallback_time(ledger: Ledger) -> float:
    """With a fifth of the phase left, validators bring what they have to the chain."""
    return ledger.deadline - ledger.rules[_WINDOWS.get(ledger.phase, "revealSeconds")] / 5


def last_call(ledger: Ledger) -> float:
    """With a tenth left, a trainer who is still not registered does that itself."""
    return ledger.deadline - ledger.rules["submitSeconds"] / 10


async def wait_for_turn(indexer: Indexer, place: int) -> None:
    """Before a transaction that any validator could send. It gives those ahead time for theirs."""
    turn = indexer.now() + place * 4 * _turn_seconds(indexer)
    await indexer.until_time(min(turn, fallback_time(indexer.ledger)))


async def keep_time(membership: Membership) -> None:
    """Closes phases whose deadline has passed."""
    indexer = membership.indexer
    turn_seconds, overdue = _turn_seconds(indexer), indexer.may_advance
    while True:
        while not overdue():
            await at_most(1, indexer.until(overdue))
        stage = (indexer.ledger.attempt, indexer.ledger.phase)
        await wait_in_line(membership)
        try:
            clock = await indexer.contract.read("clock")
            if overdue() and (clock.attempt, clock.phase) == stage:
                await membership.act("advance")
                continue
        except ChainError as error:
            log.info("could not close the phase: %s", error)
        await asyncio.sleep(turn_seconds)


async def wait_in_line(membership: Membership) -> None:
    """Before a transaction that any member could send."""
    indexer = membership.indexer
    await asyncio.sleep(_turn_seconds(indexer) * _rank(indexer.ledger, membership.member.id))


def _turn_seconds(indexer: Indexer) -> float:
    return 0.5 if indexer.client.is_development and not indexer.confirmations else 5.0


def _rank(ledger: Ledger, member: int) -> int:
    """Those who have acted in this phase are known to be up, so they go first."""
    count = len(ledger.members)
    order = sorted(
        ledger.members,
        key=lambda m: (
            m.status is not Status.ACTIVE,
            m.id in ledger.due,
            (m.id - ledger.attempt) % count,
        ),
    )
    return [m.id for m in order].index(member)
