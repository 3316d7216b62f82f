"""The signed messages that members send each other in place of transactions."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Annotated, cast

import msgspec
from msgspec import Meta

from node.chain.indexer import Indexer
from node.chain.messages import NO_DECLARATION
from node.config.settings import MAX_MEMBERS
from node.secure.messages import Statement
from p2p.overlay import Overlay

AHEAD = 2
"""Attempts by which a sender's view of the chain may lead the receiver's."""
REPEAT_SECONDS, MAX_REPEAT_SECONDS = 5, 120
"""A message is repeated while it matters, in case its receiver has restarted. Large
federations wait longer at first, since their steps do too."""

Hash = Annotated[bytes, Meta(min_length=32, max_length=32)]
Signature = Annotated[bytes, Meta(min_length=64, max_length=64)]


class _Message(msgspec.Struct, array_like=True, tag=True, frozen=True):
    attempt: int
    member: Annotated[int, Meta(ge=0, lt=MAX_MEMBERS)]
    hash: Hash
    signature: Signature


class Submission(_Message, frozen=True):
    """An update's manifest, for the validator who registers them all."""

    declaration: Annotated[bytes, Meta(min_length=8, max_length=8)] = NO_DECLARATION


class Agreement(msgspec.Struct, array_like=True, frozen=True):
    outcome: Hash
    sheets: Hash
    signature: Signature


class Ballot(_Message, frozen=True):
    """All that a validator has said so far: its commitment, then its sheet, then its agreement."""

    opening: tuple[bytes, Hash] | None = None
    """The scores and the salt."""
    agreement: Agreement | None = None


class Presence(_Message, frozen=True):
    """A trainer's public key for the sums that it takes with the others."""


class Fragment(msgspec.Struct, array_like=True, tag=True, frozen=True):
    """Of a vector in such a sum. Its encryption shows who sent it."""

    attempt: int
    member: int
    index: int
    data: bytes


type Message = Submission | Ballot | Statement | Presence | Fragment

_decoder: msgspec.msgpack.Decoder[Message] = msgspec.msgpack.Decoder(Message)


class Mailbox:
    """Holds messages unchecked until their attempt's phase has come."""

    def __init__(self, indexer: Indexer, overlay: Overlay, address: str) -> None:
        self._indexer, self._overlay, self._address = indexer, overlay, address
        self._held: dict[tuple[type, int], deque[Message]] = {}
        self._arrivals: set[asyncio.Event] = set()
        overlay.mesh.post.receive = self._receive

    async def send(self, member: int, message: Message) -> None:
        """Returns once it is acknowledged."""
        address = self._indexer.ledger.members[member].address
        payload = msgspec.msgpack.encode(message)
        if address == self._address:
            self._receive(payload)
        else:
            await self._overlay.mesh.post.send(address, payload)

    async def keep_sending(
        self, member: int, message: Message, patience: float | None = None
    ) -> None:
        """Returns only if the member has not acknowledged it for `patience` seconds."""
        ledger = self._indexer.ledger
        pause = max(min(len(ledger.members) / 4, ledger.rules["scoreSeconds"] / 40), REPEAT_SECONDS)
        while True:
            try:
                await asyncio.wait_for(self.send(member, message), patience)
            except TimeoutError:
                return
            await asyncio.sleep(pause)
            pause = min(2 * pause, MAX_REPEAT_SECONDS)

    async def messages[M: Message](self, kind: type[M], attempt: int) -> AsyncGenerator[list[M]]:
        """Those that have come since the last time, which may be none. Never ends."""
        arrival, held = asyncio.Event(), self._queue(kind, attempt)
        self._arrivals.add(arrival)
        try:
            while True:
                arrival.clear()
                yield [cast("M", held.popleft()) for _ in range(len(held))]
                await arrival.wait()
        finally:
            self._arrivals.discard(arrival)

    async def listen[M: Message](
        self, kind: type[M], attempt: int, note: Callable[[M], None], is_done: Callable[[], object]
    ) -> None:
        async with aclosing(self.messages(kind, attempt)) as batches:
            async for batch in batches:
                for message in batch:
                    note(message)
                if is_done():
                    return

    def forget_before(self, attempt: int) -> None:
        self._held = {key: held for key, held in self._held.items() if key[1] >= attempt}

    def _receive(self, payload: bytes) -> bool:
        try:
            message = _decoder.decode(payload)
        except msgspec.DecodeError, UnicodeDecodeError:
            return False
        if not 0 <= message.attempt - self._indexer.ledger.attempt <= AHEAD:
            return False
        self._queue(type(message), message.attempt).append(message)
        for arrival in self._arrivals:
            arrival.set()
        return True

    def _queue(self, kind: type, attempt: int) -> deque[Message]:
        return self._held.setdefault((kind, attempt), deque(maxlen=2 * MAX_MEMBERS))
