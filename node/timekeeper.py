"""Closes phases whose deadline has passed. Members take turns, so that usually one pays."""

import asyncio
import logging

from node.chain.ledger import Ledger
from node.chain.membership import Membership
from node.chain.records import Status
from node.concurrency import at_most
from node.errors import ChainError

log = logging.getLogger(__name__)


async def keep_time(membership: Membership) -> None:
    follower = membership.follower
    turn_seconds = 0.5 if follower.rpc.is_development and not follower.confirmations else 5.0

    overdue = follower.may_advance

    while True:
        while not overdue():
            await at_most(1, follower.until(overdue))
        stage = (follower.ledger.attempt, follower.ledger.phase)
        await asyncio.sleep(turn_seconds * _rank(follower.ledger, membership.member.id))
        try:
            clock = await follower.contract.read("clock")
            if overdue() and (clock["attempt"], clock["phase"]) == stage:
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
