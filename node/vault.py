"""A federation's updates and models as blobs: sealing them, and reading them back checked."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence

from node.chain.ledger import Ledger, ModelRecord, Round
from node.charter import Charter, key_digest
from node.errors import ConfigError
from node.learning import codec
from node.learning.aggregate import aggregate
from node.learning.codec import Model, State, Update
from node.learning.memory import most_bytes, recall, remember
from node.learning.schema import digest
from p2p.cid import Cid
from p2p.errors import MalformedError
from p2p.manifest import Blob, Header, Manifest, seal
from p2p.store import BlockStore

Fetch = Callable[[Cid, Sequence[Cid]], Awaitable[list[bytes]]]
"""Given a blob's root and some of its blocks' CIDs, gets those blocks."""


class Vault:
    def __init__(self, charter_block: bytes, key: bytes | None, store: BlockStore) -> None:
        self.charter = Charter.decode(charter_block)
        self.charter_cid = Cid.of(charter_block)
        self.schema = self.charter.model
        self.store = store
        self.has_key = key is not None
        self._key = key or b""
        if key is not None and key_digest(key) != self.charter.key_digest:
            raise ConfigError("the federation key at hand belongs to another federation")

    def seal_update(self, ledger: Ledger, round_: Round, author: int, data: bytes) -> Blob:
        return seal(self._key, _update_header(ledger, round_, author), {"update": data})

    def seal_model(
        self, number: int, base: ModelRecord | None, state: State
    ) -> tuple[Blob, ModelRecord]:
        parts = codec.encode_model(self.schema, state)
        blob = seal(self._key, self._model_header(number, base), parts)
        plain = digest(self.schema.travelling, state.model.tensors)
        return blob, ModelRecord(blob.root, plain, number)

    def aggregate_round(
        self, ledger: Ledger, round_: Round, base: State, updates: Mapping[int, Update]
    ) -> State:
        """What an honest seat attests, given the round's valid updates."""
        schema, settings, accepted = self.schema, self.charter.settings, round_.accepted
        chosen, recipe = (
            [updates[author] for author in accepted],
            self.charter.recipe(round_.number),
        )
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

    async def stored(self, root: Cid, cids: Sequence[Cid]) -> list[bytes]:
        """The `Fetch` that looks no further than the store."""
        return await asyncio.to_thread(lambda: [self.store.get(cid) for cid in cids])

    async def read_update(
        self, fetch: Fetch, ledger: Ledger, round_: Round, author: int, base: Model
    ) -> Update:
        root = round_.manifests[author]
        manifest = await _manifest(fetch, root)
        sizes = {"update": codec.update_size(self.schema)}
        manifest.expect(_update_header(ledger, round_, author), sizes)
        data = await self._read(fetch, root, manifest, "update")
        return codec.decode_update(self.schema, base.tensors, data)

    async def read_model(self, fetch: Fetch, record: ModelRecord) -> Model:
        (data,) = await self._read_model(fetch, record, "model")
        model = codec.decode_model(self.schema, data)
        if digest(self.schema.travelling, model.tensors) != record.digest:
            raise MalformedError("the model's tensors do not have the attested digest")
        return model

    async def read_state(self, fetch: Fetch, record: ModelRecord, model: Model) -> State:
        momentum, memory = await self._read_model(fetch, record, "momentum", "memory")
        recall(self.schema, memory)
        return State(model, codec.decode_momentum(self.schema, momentum), memory)

    async def _read_model(self, fetch: Fetch, record: ModelRecord, *parts: str) -> list[bytes]:
        manifest = await _manifest(fetch, record.cid)
        header = self._model_header(record.round, record.base)
        manifest.expect(header, codec.model_sizes(self.schema), {"memory": most_bytes(self.schema)})
        return [await self._read(fetch, record.cid, manifest, part) for part in parts]

    async def _read(self, fetch: Fetch, root: Cid, manifest: Manifest, part: str) -> bytes:
        shards = await fetch(root, manifest.parts.get(part, ()))
        if len(shards) <= 1:
            return manifest.unseal(self._key, part, shards)
        return await asyncio.to_thread(manifest.unseal, self._key, part, shards)

    def _model_header(self, number: int, base: ModelRecord | None) -> Header:
        # The base is not a link: pinning one model must not pin all before it.
        return {
            "kind": "model",
            "charter": str(self.charter_cid),
            "round": number,
            "base": str(base.cid) if base else "",
        }


async def _manifest(fetch: Fetch, root: Cid) -> Manifest:
    return Manifest.decode((await fetch(root, [root]))[0])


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
