"""The overlay's messages: MessagePack, one to a WebSocket frame, each field bounded."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from p2p.cid import MAX_BLOCK_BYTES
from p2p.errors import MalformedError

PROTOCOL = "fedledger.2"
VISIT = "fedledger.2.visit"
"""The same messages, on a link that is no part of the topology."""
MAX_FRAME_BYTES = MAX_BLOCK_BYTES + 1024
MAX_ROUTE = 32
MAX_ITEMS = 1024
MAX_LETTER_BYTES = 16_000

Address = Annotated[str, Meta(max_length=64)]
Signature = Annotated[bytes, Meta(max_length=65)]
Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Topic = Literal["links", "holds"]


class _Message(msgspec.Struct, array_like=True, tag=True, frozen=True, forbid_unknown_fields=True):
    pass


class Hello(_Message, frozen=True):
    address: Address
    nonce: Annotated[bytes, Meta(min_length=16, max_length=16)]


class Proof(_Message, frozen=True):
    signature: Signature


class Want(_Message, frozen=True):
    """Asks for a block; a peer that lacks it passes the request on along `route`."""

    request: Count
    cid: Annotated[bytes, Meta(min_length=36, max_length=36)]
    route: Annotated[list[Address], Meta(max_length=MAX_ROUTE)]


class Letter(_Message, frozen=True):
    """For the last member of `route`. An empty block acknowledges it, and a miss does not."""

    request: Count
    payload: Annotated[bytes, Meta(max_length=MAX_LETTER_BYTES)]
    route: Annotated[list[Address], Meta(max_length=MAX_ROUTE)]


class Block(_Message, frozen=True):
    request: Count
    data: Annotated[bytes, Meta(max_length=MAX_BLOCK_BYTES)] | None


class Announcement(_Message, frozen=True):
    """The author's neighbours, or the blobs it holds. A higher `sequence` replaces a lower."""

    topic: Topic
    author: Address
    sequence: Count
    items: Annotated[list[Address], Meta(max_length=MAX_ITEMS)]
    signature: Signature

    def statement(self) -> bytes:
        return msgspec.msgpack.encode([self.topic, self.author, self.sequence, self.items])


Message = Hello | Proof | Want | Letter | Block | Announcement
_decoder: msgspec.msgpack.Decoder[Message] = msgspec.msgpack.Decoder(Message)


def encode(message: Message) -> bytes:
    return msgspec.msgpack.encode(message)


def decode(frame: bytes) -> Message:
    try:
        return _decoder.decode(frame)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise MalformedError(f"not an overlay message: {error}") from None
