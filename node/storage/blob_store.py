"""A federation's updates and models as blobs: sealing them, and reading them back checked."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from node.chain.ledger import Ledger
from node.chain.records import ModelRecord, Round
from node.errors import ConfigError
from node.learning.model import codec
from node.learning.model.codec import Model, State, Update
from node.learning.model.compression import layout_of
from node.learning.model.memory import most_bytes, recall
from node.learning.model.schema import Data, Readable, Tensors, digest
from node.learning.model.sketch import WIDE, WIDTH
from node.storage.charter import Charter, key_digest
from node.storage.keyring import Keyring
from p2p.cid import DAG_CBOR, Cid
from p2p.errors import MalformedError
from p2p.manifest import (
    SHARD_BYTES,
    VERSION,
    Blob,
    Chunks,
    Header,
    Manifest,
    PartKey,
    seal,
    sealed_blocks,
)
from p2p.reader import BlobReader, Fetch
from p2p.store import BlockStore, run_job

HELD_BYTES = 128 << 20
"""Of a round's updates together, or of the momentum. What is larger is streamed from the store."""


class BlobStore:
    reader_type = BlobReader

    def __init__(self, charter_block: bytes, key: bytes | None, store: BlockStore) -> None:
        self.charter = Charter.decode(charter_block)
        self.charter_cid = Cid.of(charter_block)
        self.schema = self.charter.model
        self.store = store
        self._layout = layout_of(self.charter.settings)
        self._sizes = codec.model_sizes(self.schema, bool(self.charter.adaptive))
        self._width = WIDE if self.charter.settings.secure_aggregation else WIDTH
        self.is_large = self._sizes["momentum"] > HELD_BYTES
        self.has_key = key is not None
        self.keyring = Keyring(key or b"")
        if key is not None and key_digest(self.keyring.first) != self.charter.key_digest:
            raise ConfigError("the federation key at hand belongs to another federation")

    def key_in(self, round_: Round) -> bytes:
        return self.keyring.key(round_.amendable.rotations)

    async def run[T, *Arguments](self, job: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Work on one model's worth of data, without holding up the event loop for long."""
        shards = -(-self._sizes["model"] // SHARD_BYTES)
        return await run_job(self.store, shards, partial(job, *arguments))

    def seal_update(self, ledger: Ledger, round_: Round, author: int, data: bytes) -> Blob:
        return seal(self.key_in(round_), _update_header(ledger, round_, author), {"update": [data]})

    def seal_model(
        self,
        round_: Round | None,
        state: State,
        keep: bool = True,
        evidence: Sequence[bytes] = (),
    ) -> ModelRecord:
        """Without a round, the first. `evidence` has the digests of a secure sum's blobs."""
        number, base = (round_.number, round_.base) if round_ else (0, None)
        rotations = round_.amendable.rotations if round_ else ()
        parts = codec.encode_model(self.schema, state)
        header = self._model_header(number, base, b"".join(evidence))
        version = 1 if self.charter.version < 4 else VERSION  # An audit seals old models again.
        for cid, block in sealed_blocks(self.keyring.key(rotations), header, parts, version):
            if keep:
                self.store.put(cid, block)
        for root in [cid, *(Cid(DAG_CBOR, one) for one in evidence)] if keep else ():
            self.store.pin(root)
        tensors_digest = digest(self.schema.exchanged, state.model.tensors)
        return ModelRecord(cid, tensors_digest, number, rotations=rotations)

    def keep(self, blob: Blob) -> None:
        for cid, block in blob.blocks.items():
            self.store.put(cid, block)
        self.store.pin(blob.root)

    def write_data(self, header: Header, chunks: Chunks, key: bytes) -> Cid:
        for cid, block in sealed_blocks(key, header, {"data": chunks}):
            self.store.put(cid, block)
        return cid

    async def read_data(
        self, root: Cid, header: Header, size: int, fetch: Fetch | None, key: bytes
    ) -> Data:
        reader = self.reader_type(self.store, key, root, fetch)
        (await reader.manifest()).expect(header, {"data": size})
        # Two probes of one blob are read side by side.
        is_long = size > HELD_BYTES // 16
        data = await (reader.stream("data", readers=2) if is_long else reader.read("data"))
        if len(data) != size:
            raise MalformedError(f"the blob has {len(data)} bytes, and not {size}")
        return data

    async def read_short(
        self, root: Cid, header: Header, most: int, fetch: Fetch | None, key: bytes
    ) -> Data:
        reader = self.reader_type(self.store, key, root, fetch)
        (await reader.manifest()).expect(header, {}, {"data": most})
        return await reader.read("data")

    async def read_update(
        self, ledger: Ledger, round_: Round, author: int, base: Model, fetch: Fetch | None = None
    ) -> Update:
        reader = self.reader_type(self.store, self.key_in(round_), round_.manifests[author], fetch)
        size = codec.update_size(self.schema, self._layout)
        (await reader.manifest()).expect(_update_header(ledger, round_, author), {"update": size})
        decode = partial(codec.decode_update, self.schema, base.tensors, layout=self._layout)
        if size > SHARD_BYTES and size * len(round_.manifests) > HELD_BYTES:
            return await self.run(decode, await reader.stream("update"))
        return decode(await reader.read("update"))

    async def read_model(self, record: ModelRecord, fetch: Fetch | None = None) -> Model:
        reader = await self._model_reader(record, fetch)
        model = codec.decode_model(
            self.schema, *[await reader.read(p) for p in ("model", "classes")]
        )
        return await self._attested(record, model)

    async def model_key(self, record: ModelRecord) -> PartKey:
        """It opens that model's tensors alone."""
        manifest = await (await self._model_reader(record, None)).manifest()
        return PartKey.of(self.keyring.key(record.rotations), manifest.header, "model")

    async def read_sold(self, record: ModelRecord, key: PartKey, fetch: Fetch | None) -> Tensors:
        data = await (await self._model_reader(record, fetch, key)).read("model")
        return (await self._attested(record, codec.decode_model(self.schema, data))).tensors

    async def _attested(self, record: ModelRecord, model: Model) -> Model:
        if await self.run(digest, self.schema.exchanged, model.tensors) != record.digest:
            raise MalformedError("the model's tensors do not have the attested digest")
        return model

    async def read_state(
        self, record: ModelRecord, model: Model, fetch: Fetch | None = None
    ) -> State:
        reader = await self._model_reader(record, fetch)
        read = reader.stream if self.is_large else reader.read

        async def moment(part: str) -> Mapping[str, Readable]:
            return codec.decode_momentum(self.schema, await read(part))

        memory = await reader.read("memory")
        recall(self.schema, memory, self._width)
        variance = await moment("variance") if "variance" in self._sizes else None
        return State(model, await moment("momentum"), memory, variance)

    async def _model_reader(
        self, record: ModelRecord, fetch: Fetch | None, key: PartKey | None = None
    ) -> BlobReader:
        own = key or self.keyring.key(record.rotations)
        reader = self.reader_type(self.store, own, record.cid, fetch)
        manifest = await reader.manifest()
        evidence = evidence_of(manifest) if self.charter.settings.secure_aggregation else []
        header = self._model_header(record.round, record.base, b"".join(c.digest for c in evidence))
        optional = {"memory": most_bytes(self.schema, self._width), "classes": SHARD_BYTES}
        manifest.expect(header, self._sizes, optional)
        return reader

    def _model_header(self, number: int, base: ModelRecord | None, evidence: bytes) -> Header:
        # The base is not a link: pinning one model must not pin all before it.
        return {
            "kind": "model",
            "charter": str(self.charter_cid),
            "round": number,
            "base": str(base.cid) if base else "",
            **({"evidence": evidence} if evidence else {}),
        }


def evidence_of(model: Manifest) -> list[Cid]:
    """The roots of the blobs that prove a secure sum. They are no links either."""
    digests = model.header.get("evidence", b"")
    if not isinstance(digests, bytes) or len(digests) % 32:
        raise MalformedError("the model's evidence is not a list of digests")
    return [Cid(DAG_CBOR, digests[at : at + 32]) for at in range(0, len(digests), 32)]


def _update_header(ledger: Ledger, round_: Round, author: int) -> Header:
    return {
        "kind": "update",
        "chain": ledger.chain_id,
        "federation": ledger.address,
        "round": round_.number,
        "attempt": round_.updates.attempt,
        "author": ledger.address_in(round_, author),
        "base": str(round_.base.cid),
    }
