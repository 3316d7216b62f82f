"""A federation's updates and models as blobs: sealing them, and reading them back checked."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial

from node.chain.ledger import Ledger
from node.chain.records import ModelRecord, Round
from node.charter import Charter, key_digest
from node.errors import ConfigError
from node.learning import codec
from node.learning.aggregate import aggregate
from node.learning.codec import Model, State, Update
from node.learning.compression import layout_of
from node.learning.memory import most_bytes, recall, remember
from node.learning.schema import Readable, digest
from node.learning.task import Task
from p2p.cid import Cid
from p2p.errors import MalformedError
from p2p.manifest import SHARD_BYTES, Blob, Header, Manifest, seal, sealed_blocks
from p2p.store import BlockStore, Take, run_job
from p2p.stream import Stream

HELD_BYTES = 128 << 20
"""Of a round's updates together, or of the momentum. What is larger is streamed from the store."""

Fetch = Callable[[Cid, Sequence[Cid], Take], Awaitable[None]]
"""Given a blob's root and some of its blocks' CIDs, has those blocks stored and taken."""


class Plain(bytearray):
    """An opened part of a blob. Unlike a bare bytearray, it can be referred to weakly."""


class Vault:
    def __init__(self, charter_block: bytes, key: bytes | None, store: BlockStore) -> None:
        self.charter = Charter.decode(charter_block)
        self.charter_cid = Cid.of(charter_block)
        self.schema = self.charter.model
        self.store = store
        self.task: Task | None = None
        """Needed only if the aggregator or the selector is the task's own."""
        self._layout = layout_of(self.charter.settings)
        self._sizes = codec.model_sizes(self.schema, bool(self.charter.adaptive))
        self.is_large = self._sizes["momentum"] > HELD_BYTES
        self.has_key = key is not None
        self._key = key or b""
        if key is not None and key_digest(key) != self.charter.key_digest:
            raise ConfigError("the federation key at hand belongs to another federation")

    async def run[T, *Arguments](self, job: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Work on one model's worth of data, without holding up the event loop for long."""
        shards = -(-self._sizes["model"] // SHARD_BYTES)
        return await run_job(self.store, shards, partial(job, *arguments))

    def seal_update(self, ledger: Ledger, round_: Round, author: int, data: bytes) -> Blob:
        return seal(self._key, _update_header(ledger, round_, author), {"update": [data]})

    def seal_model(
        self, number: int, base: ModelRecord | None, state: State, keep: bool = True
    ) -> ModelRecord:
        parts = codec.encode_model(self.schema, state)
        for cid, block in sealed_blocks(self._key, self._model_header(number, base), parts):
            if keep:
                self.store.put(cid, block)
        if keep:
            self.store.pin(cid)
        return ModelRecord(cid, digest(self.schema.travelling, state.model.tensors), number)

    def aggregate_round(
        self, ledger: Ledger, round_: Round, base: State, updates: Mapping[int, Update]
    ) -> State:
        """What an honest seat attests, given the round's valid updates."""
        schema, settings, accepted = self.schema, self.charter.settings, round_.accepted
        chosen = [updates[author] for author in accepted]
        losses = [round_.losses.get(author, 0.0) for author in accepted]
        recipe = self.charter.recipe(round_.number, self.task)._replace(losses=losses)
        state = aggregate(schema, base, chosen, ledger.weights(accepted), recipe)
        if "stale" not in settings.screens:
            return state
        step = codec.difference(schema, base.model.tensors, state.model.tensors)
        seen = [*(updates[author] for author in round_.valid), step]
        return state._replace(memory=remember(schema, base.memory, seen, settings.memory))

    def keep(self, blob: Blob) -> None:
        for cid, block in blob.blocks.items():
            self.store.put(cid, block)
        self.store.pin(blob.root)

    async def stored(self, root: Cid, cids: Sequence[Cid], take: Take) -> None:
        """The `Fetch` that looks no further than the store."""

        def read() -> None:
            for index, cid in enumerate(cids):
                take(index, self.store.get(cid))

        await run_job(self.store, len(cids), read)

    async def read_update(
        self, fetch: Fetch, ledger: Ledger, round_: Round, author: int, base: Model
    ) -> Update:
        root, size = round_.manifests[author], codec.update_size(self.schema, self._layout)
        manifest = await _manifest(fetch, root)
        manifest.expect(_update_header(ledger, round_, author), {"update": size})
        large = size > SHARD_BYTES and size * len(round_.manifests) > HELD_BYTES
        if not large:
            data = await self._read(fetch, root, manifest, "update")
            return codec.decode_update(self.schema, base.tensors, data, self._layout)
        stream = await self._stream(fetch, root, manifest, "update")
        return await self.run(codec.decode_update, self.schema, base.tensors, stream, self._layout)

    async def read_model(self, fetch: Fetch, record: ModelRecord) -> Model:
        data = await self._read(fetch, record.cid, await self._listing(fetch, record), "model")
        model = codec.decode_model(self.schema, data)
        if await self.run(digest, self.schema.travelling, model.tensors) != record.digest:
            raise MalformedError("the model's tensors do not have the attested digest")
        return model

    async def read_state(self, fetch: Fetch, record: ModelRecord, model: Model) -> State:
        place = (fetch, record.cid, await self._listing(fetch, record))
        read = self._stream if self.is_large else self._read

        async def moment(part: str) -> Mapping[str, Readable]:
            return codec.decode_momentum(self.schema, await read(*place, part))

        memory = await self._read(*place, "memory")
        recall(self.schema, memory)
        variance = await moment("variance") if "variance" in self._sizes else None
        return State(model, await moment("momentum"), memory, variance)

    async def _listing(self, fetch: Fetch, record: ModelRecord) -> Manifest:
        manifest = await _manifest(fetch, record.cid)
        header = self._model_header(record.round, record.base)
        manifest.expect(header, self._sizes, {"memory": most_bytes(self.schema)})
        return manifest

    async def _read(self, fetch: Fetch, root: Cid, manifest: Manifest, part: str) -> Plain:
        """Shards come in any order, and only the last can be short."""
        cids = manifest.parts.get(part, ())
        data = Plain(max(len(cids) - 1, 0) * SHARD_BYTES)

        def take(index: int, shard: bytes) -> None:
            place = slice(index * SHARD_BYTES, (index + 1) * SHARD_BYTES)
            data[place] = manifest.unseal(self._key, part, index, shard)

        await fetch(root, cids, take)
        return data

    async def _stream(self, fetch: Fetch, root: Cid, manifest: Manifest, part: str) -> Stream:
        """Every shard is opened once here, so that none turns out to be malformed later."""
        cids, sizes = manifest.parts[part], list[int]()

        def take(index: int, shard: bytes) -> None:
            sizes.append(len(manifest.unseal(self._key, part, index, shard)))

        def plain_shard(index: int) -> bytes:
            return manifest.unseal(self._key, part, index, self.store.get(cids[index]))

        await fetch(root, cids, take)
        return Stream(sum(sizes), plain_shard)

    def _model_header(self, number: int, base: ModelRecord | None) -> Header:
        # The base is not a link: pinning one model must not pin all before it.
        return {
            "kind": "model",
            "charter": str(self.charter_cid),
            "round": number,
            "base": str(base.cid) if base else "",
        }


async def _manifest(fetch: Fetch, root: Cid) -> Manifest:
    found: dict[int, bytes] = {}
    await fetch(root, [root], found.__setitem__)
    return Manifest.decode(found[0])


def _update_header(ledger: Ledger, round_: Round, author: int) -> Header:
    return {
        "kind": "update",
        "chain": ledger.chain_id,
        "federation": ledger.address,
        "round": round_.number,
        "attempt": round_.first_hearing.attempt,
        "author": ledger.members[author].address,
        "base": str(round_.base.cid),
    }
