"""A transcript as it comes about: statements are sent, waited for and passed on."""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import product
from typing import NamedTuple, override

import msgspec

from node.chain.indexer import Indexer
from node.chain.records import Round
from node.identity.keys import Key
from node.round.fetcher import Fetcher
from node.round.mailbox import Mailbox
from node.secure.messages import Cause, Statement, Step, SumFailedError
from node.secure.terms import Terms
from node.secure.transcript import Transcript
from node.storage.blob_store import BlobStore
from node.system.concurrency import race
from p2p.cid import Cid
from p2p.errors import BlockMissingError
from p2p.reader import Fetch
from p2p.store import Take
from p2p.wire import MAX_LETTER_BYTES

log = logging.getLogger(__name__)

MAX_BODY_BYTES = MAX_LETTER_BYTES - 200
STALL_SECONDS = 1.0
"""After so long without news, and as long again for every ten members that it waits for, a
validator passes on what it has, since a holder may have told only some."""
DUE = dict(zip(Step, (0.2, 0.28, 0.36, 0.42, 0.47, 0.54, 0.6, 0.66, 0.73, 0.78), strict=True))
"""By this share of the phase. With one deadline, a late holder could get the others blamed."""
GRACE = 0.015
"""Holders wait that much longer than other validators, who meanwhile pass on what reached them."""
READING = 0.04
"""For the blobs that a step's statements point to."""


class Stall(NamedTuple):
    step: Step
    members: frozenset[int]
    """Whose statements are lacking."""
    until: float


class Means(NamedTuple):
    key: Key
    indexer: Indexer
    blobs: BlobStore
    mailbox: Mailbox
    fetcher: Fetcher
    stalled: Callable[[Stall | None], None]
    """Is told what this validator waits for, and with None that it no longer does."""


class Board(Transcript):
    def __init__(self, round_: Round, terms: Terms, means: Means) -> None:
        super().__init__(means.indexer.ledger, round_, terms, means.blobs)
        self._means, self.key = means, means.key
        self.me = self.ledger.by_address[means.key.address].id
        self._seconds = self.ledger.rules["scoreSeconds"]
        self._opened = self.ledger.deadline - self._seconds
        self._read_until: float = self.ledger.deadline
        self._sent: dict[tuple[int, bytes], asyncio.Task[None]] = {}
        self._equivocator: int | None = None

    def say(self, step: Step, after: bytes, body: object) -> None:
        """To the validators. The authors get the openings too."""
        hearers = self.terms.holders if step.is_authors else self.round.committee
        authors = self.terms.shares if step is Step.OPEN else ()
        self._send([self.sign(step, after, body)], {*hearers, *authors})

    def sign(self, step: Step, after: bytes, body: object) -> Statement:
        data = msgspec.msgpack.encode(body)
        if in_blob := len(data) > MAX_BODY_BYTES:
            data = self.write(step.name, self.me, [data])
        unsigned = Statement(self.round.attempt, self.me, step, after, data, in_blob)
        signature = self.key.sign(self.signed_bytes(unsigned))
        return msgspec.structs.replace(unsigned, signature=signature)

    def close(self) -> None:
        for task in self._sent.values():
            task.cancel()

    async def listen(self, is_done: Callable[[], object] = lambda: False) -> None:
        await self._means.mailbox.listen(Statement, self.round.attempt, self.add, is_done)

    @override
    def add(self, statement: Statement) -> None:
        first = self.statements.get((statement.step, statement.member))
        if first is None:
            super().add(statement)
        elif first != statement and not statement.step.is_authors and self._equivocator is None:
            differs = self.signed_bytes(first) != self.signed_bytes(statement)
            if differs and self.is_genuine(statement):
                self._equivocator = statement.member
                self._send([first, statement], self.round.committee)

    @override
    async def wait(self, step: Step, members: Collection[int], after: bytes) -> list[Statement]:
        has_grace = self.me in self.terms.holders and not step.is_authors
        until = self._opened + (DUE[step] + GRACE * has_grace) * self._seconds
        # Masked vectors are also fetched after the holders' first lists.
        latest = max(self._opened + DUE[step] * self._seconds, self._means.indexer.now())
        self._read_until = latest + READING * self._seconds

        def lacking() -> frozenset[int]:
            return frozenset(members) - {one.member for one in self.found(step, members, after)}

        async def stall() -> None:
            while True:
                before = lacking()
                await asyncio.sleep(STALL_SECONDS * (1 + len(before) // 10))
                if lacking() == before:
                    self._pass_on(step, before)
                    self._means.stalled(Stall(step, before, until))

        try:
            heard = self.listen(lambda: self._equivocator is not None or not lacking())
            await race(heard, stall(), self._means.indexer.until_time(until))
        finally:
            self._means.stalled(None)
        if self._equivocator is not None:
            raise SumFailedError(Cause.EQUIVOCATED, self._equivocator)
        if names := [self.ledger.members[member].name for member in sorted(lacking())]:
            log.warning("round %d: no %s from %s", self.round.number, step.name.lower(), names)
        return self.found(step, members, after)

    @override
    def fetch_from(self, member: int) -> Fetch:
        """Whoever is slow to serve, another validator may have the blob already."""
        fetcher, round_ = self._means.fetcher, self.round
        is_validator = self.me in round_.committee
        fetch = (
            fetcher.from_author(member, round_) if is_validator else fetcher.from_holders(round_)
        )

        async def in_time(root: Cid, cids: Sequence[Cid], take: Take) -> None:
            try:
                async with asyncio.timeout(self._read_until - self._means.indexer.now()):
                    await fetch(root, cids, take)
            except TimeoutError:
                raise BlockMissingError(f"blob {root} did not arrive in time") from None

        return in_time

    def _pass_on(self, step: Step, lacking: Iterable[int]) -> None:
        """The holders' last statements, which those who lack one cannot answer."""
        last = Step.OPEN if step >= Step.ACKNOWLEDGE else Step(max(step - 1, Step.HOLD))
        hearers = lacking if step is Step.ACKNOWLEDGE else self.round.committee
        self._send(self.found(last, self.terms.holders, None), hearers)

    def _send(self, statements: Iterable[Statement], hearers: Iterable[int]) -> None:
        for statement, member in product(statements, hearers):
            if (member, statement.signature) not in self._sent:
                sending = self._means.mailbox.keep_sending(member, statement)
                self._sent[member, statement.signature] = asyncio.create_task(sending)
