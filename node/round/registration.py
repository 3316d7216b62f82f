"""Getting a round's updates onto the chain: in one transaction, or each in its author's own."""

import logging
import math
from contextlib import aclosing

from node.chain.limits import MAX_REGISTERED
from node.chain.membership import Membership
from node.chain.messages import Signed
from node.chain.records import Round
from node.identity.keys import signer_of_hash
from node.round.deadlines import fallback_time, last_call
from node.round.mailbox import Mailbox, Submission
from node.system.concurrency import race

log = logging.getLogger(__name__)


async def hand_in(
    membership: Membership, mailbox: Mailbox, round_: Round, own: Submission, patience: float
) -> None:
    """To the first validator. If that cannot be reached, or leaves it out, to the chain."""
    indexer = membership.indexer
    for registrar in round_.committee[:1]:
        time = math.inf if registrar == own.member else last_call(indexer.ledger)
        await race(mailbox.keep_sending(registrar, own, patience), indexer.until_time(time))
    log.info("round %d: registering this member's update by itself", round_.number)
    await membership.act("register", round_.attempt, [_signed(own)])


class Registrar:
    """The first validator's part. It waits for enough updates, but not past the fallback time."""

    def __init__(self, membership: Membership, mailbox: Mailbox, round_: Round) -> None:
        self._membership, self._mailbox, self.round = membership, mailbox, round_
        self._indexer = membership.indexer
        self._held: dict[int, Signed] = {}

    async def register(self) -> None:
        indexer, time = self._indexer, fallback_time(self._indexer.ledger)
        await race(self._collect(), indexer.until_time(time), indexer.until(self._has_enough))
        if not self._waiting():
            await self._collect(any_will_do=True)
        await self._membership.act("register", self.round.attempt, self._waiting()[:MAX_REGISTERED])

    def _waiting(self) -> list[Signed]:
        return [
            self._held[member] for member in sorted(self._held.keys() & self._indexer.ledger.due)
        ]

    def _has_enough(self) -> bool:
        due = self._indexer.ledger.due
        return bool(due) and (
            self._held.keys() >= due or self._indexer.ledger.has_quorum(self._held)
        )

    async def _collect(self, any_will_do: bool = False) -> None:
        async with aclosing(self._mailbox.messages(Submission, self.round.attempt)) as batches:
            async for batch in batches:
                self._held |= {one.member: _signed(one) for one in batch if self._is_new(one)}
                if self._has_enough() or (any_will_do and self._waiting()):
                    return

    def _is_new(self, one: Submission) -> bool:
        """And signed by its author, or it would make the whole transaction fail."""
        ledger = self._indexer.ledger
        if one.member in self._held or one.member not in ledger.due:
            return False
        base = self.round.base.cid.digest
        message = ledger.domain.update(one.attempt, base, one.hash, one.declaration)
        return signer_of_hash(message, one.signature) == ledger.members[one.member].address


def _signed(one: Submission) -> Signed:
    return Signed.of(one.member, one.hash, one.signature, one.declaration)
