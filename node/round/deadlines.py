"""Closes phases whose deadline has passed. Members take turns, so that usually one pays."""

import asyncio
import logging

from node.chain.ledger import Ledger
from node.chain.membership import Membership
from node.chain.records import Status
from node.errors import ChainError
from node.system.concurrency import at_most

log = logging.getLogger(__name__)


async def keep_time(membership: Membership) -> None:
    indexer = membership.indexer
    turn_seconds = 0.5 if indexer.client.is_development and not indexer.confirmations else 5.0

    overdue = indexer.may_advance

    while True:
        while not overdue():
            await at_most(1, indexer.until(overdue))
        stage = (indexer.ledger.attempt, indexer.ledger.phase)
        await asyncio.sleep(turn_seconds * _rank(indexer.ledger, membership.member.id))
        try:
            clock = await indexer.contract.read("clock")
            if overdue() and (clock.attempt, clock.phase) == stage:
                await membership.act("advance")
                continue
        except ChainError as error:
            log.info("could not close the phase: %s", error)
        await asyncio.sleep(turn_seconds)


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
