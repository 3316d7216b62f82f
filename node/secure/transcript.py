"""The signed statements of one attempt, and the blobs that they point to."""

import hashlib
import hmac
from collections.abc import Collection, Iterable
from typing import Any

import msgspec
import numpy as np

from node.chain.ledger import Ledger
from node.chain.records import Round
from node.identity.keys import signer_of
from node.learning.model.schema import Data, Streamed
from node.secure.messages import Cause, JointRecord, Statement, Step, SumFailedError
from node.secure.sharing import Vector, pieces_in
from node.secure.terms import Terms
from node.storage.blob_store import BlobStore
from p2p.cid import DAG_CBOR, Cid
from p2p.errors import BlockMissingError, MalformedError
from p2p.manifest import SHARD_BYTES, Chunks, Header
from p2p.reader import Fetch
from p2p.stream import Stream

NOTHING = bytes(32)
MAX_RECORD_BYTES = 16 * SHARD_BYTES
MAX_JOINT_BYTES = 1024 * SHARD_BYTES


class Transcript:
    """As an auditor has it: complete, and with no network behind it."""

    def __init__(self, ledger: Ledger, round_: Round, terms: Terms, blobs: BlobStore) -> None:
        self.ledger, self.round, self.terms, self.blobs = ledger, round_, terms, blobs
        self.statements: dict[tuple[Step, int], Statement] = {}
        self._context = (
            f"fedledger sum {ledger.chain_id} {ledger.address} {round_.attempt} ".encode()
        )
        # Not the chain's hash of them, which depends on the order in which they were registered.
        declared = [(author, round_.manifests[author].digest) for author in round_.authors]
        self._context += hash_of(round_.base.cid.digest, declared)

    def purpose(self, *what: object) -> bytes:
        """Sets a signature, a key or a seed apart from every other."""
        return self._context + msgspec.msgpack.encode(what)

    def signed_bytes(self, statement: Statement) -> bytes:
        return self.purpose(msgspec.structs.replace(statement, signature=b""))

    def is_genuine(self, statement: Statement) -> bool:
        if statement == self.statements.get((statement.step, statement.member)):
            return True
        speakers = self.terms.shares if statement.step.is_authors else self.terms.holders
        if statement.attempt != self.round.attempt or statement.member not in speakers:
            return False
        signer = signer_of(self.signed_bytes(statement), statement.signature)
        return signer == self.ledger.address_in(self.round, statement.member)

    def add(self, statement: Statement) -> None:
        if self.is_genuine(statement):
            self.statements.setdefault((statement.step, statement.member), statement)

    def found(self, step: Step, members: Iterable[int], after: bytes | None) -> list[Statement]:
        held = (self.statements.get((step, member)) for member in members)
        return [one for one in held if one and after in (None, one.after)]

    async def wait(self, step: Step, members: Collection[int], after: bytes) -> list[Statement]:
        """Those that come in time, in the order of `members`."""
        return self.found(step, members, after)

    async def read(self, statement: Statement, kind: Any) -> Any:
        """A holder answers for its statement's body."""
        body: bytes | bytearray = statement.body
        try:
            if statement.in_blob:
                body = (await self._data(statement.step.name, statement.member, body, None))[:]
            return msgspec.msgpack.decode(body, type=kind)
        except BlockMissingError:
            raise SumFailedError(Cause.SILENT, statement.member) from None
        except MalformedError, msgspec.DecodeError, UnicodeDecodeError:
            raise SumFailedError(Cause.MALFORMED, statement.member) from None

    def write(self, kind: str, member: int, chunks: Chunks, key: bytes | None = None) -> bytes:
        """Returns the digest of the blob's root."""
        return self.blobs.write_data(self._header(kind, member), chunks, self._key(key)).digest

    def write_vector(
        self, kind: str, member: int, vector: Vector, key: bytes | None = None
    ) -> bytes:
        pieces = pieces_in([*self.terms.sections.values(), self.terms.totals])
        return self.write(
            kind, member, (vector[piece].view(np.uint8).data for piece in pieces), key
        )

    async def read_vector(
        self,
        kind: str,
        member: int,
        digest: bytes,
        dtype: np.dtype[Any],
        size: int,
        key: bytes | None = None,
    ) -> Vector:
        data = await self._data(kind, member, digest, size * dtype.itemsize, key)
        return (
            Streamed(data, 0, dtype, size)
            if isinstance(data, Stream)
            else np.frombuffer(data, dtype)
        )

    def write_record(self, statements: list[Statement]) -> bytes:
        return self.write("record", self.round.committee[0], [msgspec.msgpack.encode(statements)])

    async def read_record(self, digest: bytes) -> None:
        data = await self._data("record", self.round.committee[0], digest, None)
        try:
            statements = msgspec.msgpack.decode(data[:], type=list[Statement])
        except msgspec.DecodeError, UnicodeDecodeError:
            raise MalformedError("the blob is not a list of statements") from None
        for statement in statements:
            self.add(statement)

    def write_joint(self, record: bytes) -> bytes:
        """All who trained together get the same blob."""
        return self.write("joint", self.round.committee[0], [record])

    async def read_joint(self, digest: bytes, author: int) -> JointRecord:
        header, fetch = self._header("joint", self.round.committee[0]), self.fetch_from(author)
        place = (Cid(DAG_CBOR, digest), header, MAX_JOINT_BYTES, fetch, self._key(None))
        try:
            return msgspec.msgpack.decode(
                (await self.blobs.read_short(*place))[:], type=JointRecord
            )
        except msgspec.DecodeError, UnicodeDecodeError:
            raise MalformedError("the blob is not a record of sums") from None

    def fetch_from(self, member: int) -> Fetch | None:
        return None

    async def _data(
        self,
        kind: str,
        member: int,
        digest: bytes | bytearray,
        size: int | None,
        key: bytes | None = None,
    ) -> Data:
        if len(digest) != len(NOTHING):
            raise MalformedError("not a digest")
        root, header = Cid(DAG_CBOR, bytes(digest)), self._header(kind, member)
        fetch = self.fetch_from(member)
        if size is None:
            return await self.blobs.read_short(
                root, header, MAX_RECORD_BYTES, fetch, self._key(key)
            )
        return await self.blobs.read_data(root, header, size, fetch, self._key(key))

    def _key(self, own: bytes | None) -> bytes:
        """The federation's, unless the blob has one of its own besides."""
        key = self.blobs.key_in(self.round)
        return key if own is None else hmac.digest(key, own, "sha512")

    def _header(self, kind: str, member: int) -> Header:
        return {
            "kind": kind.lower(),
            "chain": self.ledger.chain_id,
            "federation": self.ledger.address,
            "attempt": self.round.attempt,
            "author": self.ledger.address_in(self.round, member),
        }


def hash_of(*parts: object) -> bytes:
    return hashlib.sha256(msgspec.msgpack.encode(parts)).digest()


def short_body(statement: Statement, kind: Any) -> Any:
    """An author's, which never needs a blob. None if it is not of that kind."""
    try:
        return None if statement.in_blob else msgspec.msgpack.decode(statement.body, type=kind)
    except msgspec.DecodeError, UnicodeDecodeError:
        return None
