"""A federation's updates and models as blobs: sealing them, and reading them back checked."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence

from node.chain.ledger import Ledger, ModelRecord, Round
from node.charter import Charter, key_digest
from node.errors import ConfigError
from node.learning import codec
from node.learning.aggregate import aggregate
from node.learning.codec import Model, Update
from node.learning.schema import Tensors, digest
from p2p.cid import Cid
from p2p.errors import MalformedError
from p2p.manifest import Blob, Header, Manifest, seal
from p2p.store import BlockStore

State = tuple[Model, Tensors]
"""A model and its momentum."""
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
        self, number: int, base: ModelRecord | None, model: Model, momentum: Tensors
    ) -> tuple[Blob, bytes]:
        """The blob, and the digest of the model's plain tensors."""
        parts = codec.encode_model(self.schema, model, momentum)
        blob = seal(self._key, self._model_header(number, base), parts)
        return blob, digest(self.schema.travelling, model.tensors)

    def aggregate_round(
        self, ledger: Ledger, round_: Round, base: State, updates: Sequence[Update]
    ) -> tuple[State, Blob, ModelRecord]:
        """What an honest seat attests, given the round's accepted updates."""
        beta = self.charter.momentum_in(round_.number)
        state = aggregate(self.schema, base, updates, ledger.weights(round_.accepted), beta)
        blob, model_digest = self.seal_model(round_.number, round_.base, *state)
        return state, blob, ModelRecord(blob.root, model_digest, round_.number)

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
        header = _update_header(ledger, round_, author)
        sizes = {"update": codec.update_size(self.schema)}
        data = await self._read(fetch, round_.manifests[author], header, sizes, "update")
        return codec.decode_update(self.schema, base.tensors, data)

    async def read_model(self, fetch: Fetch, record: ModelRecord) -> Model:
        model = codec.decode_model(self.schema, await self._read_model(fetch, record, "model"))
        if digest(self.schema.travelling, model.tensors) != record.digest:
            raise MalformedError("the model's tensors do not have the attested digest")
        return model

    async def read_momentum(self, fetch: Fetch, record: ModelRecord) -> Tensors:
        return codec.decode_momentum(self.schema, await self._read_model(fetch, record, "momentum"))

    async def _read_model(self, fetch: Fetch, record: ModelRecord, part: str) -> bytes:
        header = self._model_header(record.round, record.base)
        return await self._read(fetch, record.cid, header, codec.model_sizes(self.schema), part)

    async def _read(
        self, fetch: Fetch, root: Cid, header: Header, sizes: Mapping[str, int], part: str
    ) -> bytes:
        manifest = Manifest.decode((await fetch(root, [root]))[0])
        manifest.expect(header, sizes)
        shards = await fetch(root, manifest.parts[part])
        if len(shards) == 1:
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


def _update_header(ledger: Ledger, round_: Round, author: int) -> Header:
    return {
        "kind": "update",
        "chain": ledger.chain_id,
        "federation": ledger.address,
        "round": round_.number,
        "attempt": round_.attempt,
        "author": ledger.members[author].address,
        "base": str(round_.base.cid),
    }
