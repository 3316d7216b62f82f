"""One authenticated, two-way WebSocket between two members."""

import asyncio
import itertools
import secrets
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, Protocol, Self

import aiohttp
from aiohttp import web
from aiolimiter import AsyncLimiter

from p2p import wire
from p2p.cid import Cid
from p2p.errors import MalformedError

Socket = aiohttp.ClientWebSocketResponse[Any] | web.WebSocketResponse[Any]
Serve = Callable[[Cid, list[str]], Coroutine[None, None, bytes | None]]
Carry = Callable[[list[str], bytes], Coroutine[None, None, bool]]

HANDSHAKE_SECONDS = 10
MAX_SERVING = 256
"""Requests of one neighbour in hand at once; more are answered with a miss."""
MESSAGES_A_SECOND = 2000
"""From one neighbour; beyond it, the link is read no faster."""
MAX_QUEUED = 4096
"""Messages waiting to go out; a neighbour that lets more pile up is dropped."""


class Identity(Protocol):
    """Signatures that hold in one federation only."""

    @property
    def address(self) -> str: ...

    def sign(self, statement: bytes) -> bytes: ...

    def signer_of(self, statement: bytes, signature: bytes) -> str | None: ...


class Link:
    def __init__(self, socket: Socket, peer: str) -> None:
        self.peer = peer
        self.count: Callable[[int, bool], None] = lambda size, sent: None
        """Is told of each block that crosses the link."""
        self._socket = socket
        self._outbox: asyncio.Queue[wire.Message] = asyncio.Queue(MAX_QUEUED)
        self._answers: dict[int, asyncio.Future[bytes | None]] = {}
        self._numbers = itertools.count()
        self._serving = 0
        self._closing: asyncio.Future[Exception | None] = asyncio.Future()

    @classmethod
    async def establish(
        cls, socket: Socket, identity: Identity, admits: Callable[[str], bool], dialled: bool
    ) -> Self:
        """Each side signs both nonces, both names and its role. The dialler goes first, so that
        a stranger learns nothing but a nonce and the listener's public address."""
        mine = wire.Hello(identity.address, secrets.token_bytes(16))
        async with asyncio.timeout(HANDSHAKE_SECONDS):
            await socket.send_bytes(wire.encode(mine))
            theirs = await receive(socket)
            if not isinstance(theirs, wire.Hello) or not admits(theirs.address):
                raise MalformedError("the other side is not the expected member")
            transcript = b"".join(map(wire.encode, (mine, theirs) if dialled else (theirs, mine)))
            proof = wire.encode(wire.Proof(identity.sign(bytes([dialled]) + transcript)))
            if dialled:
                await socket.send_bytes(proof)
            answer = await receive(socket)
            statement = bytes([not dialled]) + transcript
            if (
                not isinstance(answer, wire.Proof)
                or identity.signer_of(statement, answer.signature) != theirs.address
            ):
                raise MalformedError(f"the other side cannot sign as {theirs.address}")
            if not dialled:
                await socket.send_bytes(proof)
        return cls(socket, theirs.address)

    def post(self, message: wire.Message) -> None:
        try:
            self._outbox.put_nowait(message)
        except asyncio.QueueFull:
            self.close()

    def close(self, fault: Exception | None = None) -> None:
        if not self._closing.done():
            self._closing.set_result(fault)

    async def request(self, cid: Cid, route: list[str], timeout: float) -> bytes | None:
        """Relays check what they pass on, so a wrong block is this neighbour's own doing."""
        block = await self._ask(lambda number: wire.Want(number, bytes(cid), route), timeout)
        if block is not None and not cid.matches(block):
            self.close(MalformedError(f"it sent bytes that are not block {cid}"))
            return None
        return block

    async def deliver(self, route: list[str], payload: bytes, timeout: float) -> bool:
        return await self._ask(lambda number: wire.Letter(number, payload, route), timeout) == b""

    async def _ask(self, question: Callable[[int], wire.Message], timeout: float) -> bytes | None:
        if self._closing.done():
            return None
        number = next(self._numbers)
        answer = self._answers[number] = asyncio.Future[bytes | None]()
        self.post(question(number))
        try:
            async with asyncio.timeout(timeout):
                return await answer
        except TimeoutError:
            return None
        finally:
            del self._answers[number]

    async def run(
        self,
        serve: Serve,
        carry: Carry,
        hear: Callable[[Self, wire.Announcement], Coroutine[None, None, None]],
    ) -> Exception | None:
        """Carry messages until the link closes. Returns the neighbour's offence, if any."""
        tasks: set[asyncio.Task[None]] = set()
        pace = AsyncLimiter(MESSAGES_A_SECOND, 1)

        def start(work: Coroutine[None, None, None]) -> None:
            task = asyncio.create_task(work)
            tasks.add(task)
            task.add_done_callback(tasks.discard)

        async def answer(want: wire.Want, cid: Cid) -> None:
            self.post(wire.Block(want.request, await serve(cid, want.route)))

        async def acknowledge(letter: wire.Letter) -> None:
            arrived = await carry(letter.route, letter.payload)
            self.post(wire.Block(letter.request, b"" if arrived else None))

        # One message a call, so that an idle link does not hold on to its last block.
        async def read() -> None:
            await pace.acquire()
            match await receive(self._socket):
                case wire.Want() | wire.Letter() as asked:
                    self._serving += 1
                    if self._serving > MAX_SERVING:
                        self.post(wire.Block(asked.request, None))
                    elif isinstance(asked, wire.Letter):
                        start(acknowledge(asked))
                    else:
                        start(answer(asked, Cid.from_bytes(asked.cid)))
                case wire.Block(number, data):
                    self.count(len(data or b""), False)
                    if (waiting := self._answers.get(number)) and not waiting.done():
                        waiting.set_result(data)
                case wire.Announcement() as announcement:
                    await hear(self, announcement)
                case _:
                    raise MalformedError("it repeated the handshake")

        async def write() -> None:
            message = await self._outbox.get()
            await self._socket.send_bytes(wire.encode(message))
            if isinstance(message, wire.Block):
                self._serving -= 1
                self.count(len(message.data or b""), True)

        async def repeat(work: Callable[[], Coroutine[None, None, None]]) -> None:
            try:
                with suppress(OSError, aiohttp.ClientError):
                    while True:
                        await work()
            except MalformedError as fault:
                self.close(fault)
            finally:
                self.close()

        start(repeat(read))
        start(repeat(write))
        try:
            return await self._closing
        finally:
            for task in list(tasks):
                task.cancel()
            for waiting in self._answers.values():
                if not waiting.done():
                    waiting.set_result(None)


async def receive(socket: Socket) -> wire.Message:
    frame = await socket.receive()
    if frame.type is not aiohttp.WSMsgType.BINARY:
        raise ConnectionResetError("the link closed")
    return wire.decode(frame.data)
