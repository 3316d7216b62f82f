"""From a validator's own scores to the round's settlement.

It first tries to agree with the others over the overlay, which takes one transaction. If one of
them is silent or differs, it takes the same steps on the chain: commit, reveal and attest.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace

import msgspec
from eth_utils.crypto import keccak

from node.chain.limits import MAX_SHEET_BYTES
from node.chain.membership import Membership
from node.chain.messages import Outcome, commitment
from node.chain.records import Round
from node.identity.keys import Key
from node.round.ballots import Ballots
from node.round.deadlines import fallback_time, wait_for_turn
from node.round.mailbox import Agreement, Ballot, Mailbox
from node.system.concurrency import race

log = logging.getLogger(__name__)

type Conclude = Callable[[Round], Awaitable[Outcome | None]]
"""The outcome that follows from a round's sheets; None if this validator would appeal."""


class Validator:
    """For one attempt."""

    def __init__(
        self,
        key: Key,
        membership: Membership,
        mailbox: Mailbox,
        round_: Round,
        opening: tuple[bytes, bytes],
    ) -> None:
        self._key, self._membership, self._indexer = key, membership, membership.indexer
        self.round, self._opening, self._me = round_, opening, membership.member.id
        self._ledger = self._indexer.ledger
        self._stage = (round_.attempt, round_.updates.hash)
        self.ballots = Ballots(self._ledger, round_, mailbox)
        pledge = commitment(round_.attempt, key.address, *opening)
        signature = key.sign_hash(self._ledger.domain.commitment(*self._stage, pledge))
        self.ballot = Ballot(round_.attempt, self._me, pledge, signature)
        self.ballots.add(msgspec.structs.replace(self.ballot, opening=opening))

    async def agree(self, conclude: Conclude) -> None:
        """Ends with the round settled, or with this validator's commitment on the chain."""
        indexer, round_ = self._indexer, self.round
        try:
            await race(
                self._agree_off_chain(conclude),
                indexer.until(lambda: round_.commitments),
                indexer.until_time(fallback_time(self._ledger)),
            )
            if round_.closed is None:
                await self.commit()
        finally:
            self.ballots.stop()

    async def commit(self) -> None:
        """With the others' commitments too, so that none can be changed now."""
        await self.ballots.until(lambda: True)
        if self.ballots.has_all(self.ballots.commitments):
            await self._wait_for_turn()
        log.info("round %d: going on on the chain", self.round.number)
        held = self.ballots.commitments
        await self._act("commit", [held[member] for member in held.keys() & self._ledger.due])

    async def reveal(self) -> None:
        held, on_chain = self.ballots, self.round.commitments
        sheets = [
            (member, *opening)
            for member, opening in held.openings.items()
            if member in self._ledger.due and held.commitments[member].hash == on_chain[member]
        ]
        if len(sheets) == len(self._ledger.due) > 1:
            await self._wait_for_turn()
        await self._act("reveal", sheets[: MAX_SHEET_BYTES // len(self._opening[0])])

    async def attest(self, conclude: Conclude) -> None:
        round_ = self.round
        for member in round_.sheets.keys() & self._ledger.asked - round_.exposed:
            held = self.ballots.commitments.get(member)
            if held and held.hash != round_.commitments[member]:
                await self._act("expose", held)
        if (outcome := await conclude(round_)) is None:
            # Under a final committee, only a secure sum that this member missed gives none.
            await (asyncio.Future() if round_.is_final else self._act("appeal"))
        else:
            await self._act("attest", outcome)

    async def _agree_off_chain(self, conclude: Conclude) -> None:
        """Returns as soon as it is clear whether that can be done."""
        ballots, committee = self.ballots, self.round.committee
        ballots.share(self.ballot)
        await ballots.until(lambda: ballots.has_all(ballots.commitments))
        opened = msgspec.structs.replace(self.ballot, opening=self._opening)
        ballots.share(opened)
        await ballots.until(lambda: ballots.has_all(ballots.openings))

        judged = replace(self.round, sheets={one: ballots.openings[one][0] for one in committee})
        judged.judge()
        sheets = b"".join(judged.sheets.values())
        if len(sheets) > MAX_SHEET_BYTES or (outcome := await conclude(judged)) is None:
            return await self._object()
        agreed = (outcome.hash, keccak(sheets))
        signature = self._key.sign_hash(self._ledger.domain.agreement(*self._stage, *agreed))
        ballots.share(msgspec.structs.replace(opened, agreement=Agreement(*agreed, signature)))

        def differs() -> bool:
            return any((one.outcome, one.sheets) != agreed for one in ballots.agreements.values())

        await ballots.until(lambda: differs() or ballots.has_all(ballots.agreements))
        if differs():
            return None
        await self._wait_for_turn()
        signatures = [ballots.agreements[member].signature for member in committee]
        return await self._act("settle", outcome, sheets, [(s[:32], s[32:]) for s in signatures])

    async def _object(self) -> None:
        """The others are waiting for this validator's agreement, so none will go before it."""
        await self._act("commit", list(self.ballots.commitments.values()))
        await asyncio.Future()

    async def _wait_for_turn(self) -> None:
        await wait_for_turn(self._indexer, list(self.round.committee).index(self._me))

    async def _act(self, function: str, *arguments: object) -> None:
        await self._membership.act(function, self.round.attempt, *arguments)
