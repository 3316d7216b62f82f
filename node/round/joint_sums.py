"""Sums that a round's trainers take together while they train."""

import asyncio
import logging
from collections.abc import Collection
from itertools import batched

from node.chain.records import Round
from node.identity.keys import signer_of_hash
from node.learning.model.schema import Array
from node.round.board import Means, Stall
from node.round.mailbox import Fragment, Presence
from node.secure.messages import JointRecord, Step
from node.secure.pairwise import FRAGMENT_BYTES, PairwiseSums, total_of
from node.secure.sharing import is_usable, public_key
from node.secure.terms import least_authors, weights_in_sum
from node.secure.transcript import hash_of
from node.system.concurrency import race

log = logging.getLogger(__name__)

LAST_ARRIVAL, ROLL_CALL = 0.45, 0.5
"""By these shares of the phase. In between, the last arrivals reach everyone."""
FRAGMENTS_AT_ONCE = 128


class JointSums:
    """Each trainer tells every other that it is present, so nobody can be singled out by leaving
    the others out. If one of them then fails, the attempt's deadline passes."""

    def __init__(self, means: Means, round_: Round) -> None:
        self._means, self._round, self._ledger = means, round_, means.indexer.ledger
        self._me = self._ledger.by_address[means.key.address].id
        self._purpose = hash_of(
            "joint sums", self._ledger.overlay_name, round_.attempt, round_.base.cid.digest
        )
        self._sending: list[asyncio.Task[None]] = []
        self.record = JointRecord({}, [])

    @property
    def share(self) -> float:
        return self.record.weights[self._me] / sum(self.record.weights.values())

    def close(self) -> None:
        for task in self._sending:
            task.cancel()

    async def assemble(self, fingerprint: bytes) -> None:
        """`fingerprint` is of this member's data, since no mask may hide two vectors."""
        ledger, key, round_ = self._ledger, self._means.key, self._round
        if self._means.indexer.now() > self._time(LAST_ARRIVAL):
            await self._sit_out("this member is too late to train with the others")
        secret = key.derive(self._purpose.hex(), fingerprint.hex())
        public = public_key(secret)
        own = Presence(round_.attempt, self._me, public, key.sign_hash(self._signed(public)))
        keys = await self._call_roll(own)
        standings = {member: ledger.members[member].standing for member in sorted(keys)}
        weights, counted = weights_in_sum(standings, round_.by_weight, least_authors(ledger))
        if len(counted) < least_authors(ledger):
            await self._sit_out("too few members are present to keep each one's data secret")
        self.record = JointRecord(weights, [])
        self._sums = PairwiseSums(self._me, secret, keys, self._purpose)

    async def add(self, vector: Array) -> bytes:
        """Of 64-bit integers. Returns the sum over all who are present."""
        members, masked = [*self.record.weights], self._sums.masked(vector)
        adder = members[self._round.attempt % len(members)]
        others = [member for member in members if member != self._me]
        if adder == self._me:
            total = total_of([masked, *await self._receive(others, len(masked))])
            await self._send(others, total)
        else:
            await self._send([adder], masked)
            (total,) = await self._receive([adder], len(masked))
        self._sums.note(total)
        self.record.sums.append(total)
        return total

    async def _call_roll(self, own: Presence) -> dict[int, bytes]:
        means, keys = self._means, dict[int, bytes]()
        trainers, until = frozenset(self._round.updates.trainers), self._time(ROLL_CALL)
        self._sending = [asyncio.create_task(means.mailbox.keep_sending(m, own)) for m in trainers]

        def note(one: Presence) -> None:
            if one.member in trainers - keys.keys() and is_usable(one.hash):
                signer = signer_of_hash(self._signed(one.hash), one.signature)
                if signer == self._ledger.members[one.member].address:
                    keys[one.member] = one.hash
                    means.stalled(Stall(Step.DEAL, trainers - keys.keys(), until))

        heard = means.mailbox.listen(Presence, own.attempt, note, lambda: keys.keys() == trainers)
        try:
            await race(heard, means.indexer.until_time(until))
        finally:
            means.stalled(None)
        if absent := [self._ledger.members[one].name for one in trainers - keys.keys()]:
            log.warning("round %d: training without %s", self._round.number, sorted(absent))
        return keys | {own.member: own.hash}

    async def _send(self, receivers: Collection[int], data: bytes) -> None:
        fragments = (
            (receiver, Fragment(self._round.attempt, self._me, index, sealed))
            for receiver in receivers
            for index, sealed in enumerate(self._sums.seal(receiver, data))
        )
        for batch in batched(fragments, FRAGMENTS_AT_ONCE, strict=False):
            await asyncio.gather(*(self._means.mailbox.send(*one) for one in batch))

    async def _receive(self, senders: Collection[int], size: int) -> list[bytes]:
        starts = range(0, size, FRAGMENT_BYTES)
        due = {
            (s, n): min(size - at, FRAGMENT_BYTES) for s in senders for n, at in enumerate(starts)
        }
        found: dict[tuple[int, int], bytes] = {}

        def note(one: Fragment) -> None:
            if (place := (one.member, one.index)) in due:
                plain = self._sums.open(*place, one.data)
                if plain is not None and len(plain) == due[place]:
                    found[place] = plain

        await self._means.mailbox.listen(
            Fragment, self._round.attempt, note, lambda: len(found) == len(due)
        )
        return [b"".join(found[sender, n] for n in range(len(starts))) for sender in senders]

    async def _sit_out(self, reason: str) -> None:
        log.warning("round %d: %s", self._round.number, reason)
        self._means.stalled(Stall(Step.DEAL, frozenset(), self._ledger.deadline + 2))
        await asyncio.Future()

    def _signed(self, public: bytes) -> bytes:
        return hash_of(self._purpose, public)

    def _time(self, share: float) -> float:
        return self._ledger.deadline - (1 - share) * self._ledger.rules["submitSeconds"]
