"""The checks on stored blobs: every block's hash and, with the key, every aggregate."""

from collections.abc import Iterator
from contextlib import contextmanager

from node.audit.report import Report
from node.chain.ledger import Ledger, ModelRecord, Round
from node.learning.codec import State, Update
from node.vault import Vault
from p2p.cid import Cid
from p2p.errors import BlockAlteredError, BlockMissingError, MalformedError
from p2p.manifest import Manifest


class BlobAudit:
    def __init__(self, ledger: Ledger, vault: Vault, report: Report) -> None:
        self._ledger, self._vault, self._report = ledger, vault, report

    async def run(self) -> None:
        record = self._ledger.models[0]
        state = await self._model(record)
        for round_ in self._ledger.attempts:
            if round_.model is None:
                for author in round_.authors if round_.sheets and round_.void else ():
                    self._hashes(round_, author, required=False)
                continue
            if round_.base != record:
                state = await self._model(round_.base)
            updates = await self._updates(round_, state)
            record = round_.model
            stored = await self._model(record)
            rebuilt = self._rebuild(round_, record, state, updates) if state else None
            state = stored or rebuilt

    async def _updates(self, round_: Round, base: State | None) -> dict[int, Update]:
        vault, updates = self._vault, {}
        for verdict in round_.verdicts:
            author = verdict.member
            if base is None or not verdict.valid:
                self._hashes(round_, author, required=verdict.valid)
                continue
            with self._reading(round_.number, round_.manifests[author], self._name(author)):
                updates[author] = await vault.read_update(
                    vault.stored, self._ledger, round_, author, base.model
                )
        return updates

    async def _model(self, record: ModelRecord) -> State | None:
        vault = self._vault
        with self._reading(record.round, record.cid, "the model"):
            if vault.has_key:
                model = await vault.read_model(vault.stored, record)
                return await vault.read_state(vault.stored, record, model)
            self._read_blocks(record.cid)
        return None

    def _rebuild(
        self, round_: Round, record: ModelRecord, base: State, updates: dict[int, Update]
    ) -> State | None:
        if list(updates) != round_.valid:
            return None
        state = self._vault.aggregate_round(self._ledger, round_, base, updates)
        blob, honest = self._vault.seal_model(round_.number, round_.base, state)
        if honest == record:
            self._report.checked["aggregates"] += 1
            return state
        attesters = ", ".join(self._ledger.addresses(record.attesters))
        message = f"the model attested by {attesters} is not the aggregate, which is {blob.root}"
        self._report.add("discrepancy", message, round_.number, record.cid)
        return None

    def _hashes(self, round_: Round, author: int, required: bool) -> None:
        root = round_.manifests[author]
        with self._reading(round_.number, root, self._name(author), required):
            self._read_blocks(root)

    def _read_blocks(self, root: Cid) -> None:
        for cid in Manifest.decode(self._vault.store.get(root)).shards:
            self._vault.store.get(cid)

    def _name(self, author: int) -> str:
        return f"the update of {self._ledger.members[author].address}"

    @contextmanager
    def _reading(self, number: int, root: Cid, what: str, required: bool = True) -> Iterator[None]:
        """An update that the committee found invalid need not be there, or well formed."""
        try:
            yield
            self._report.checked["blobs"] += 1
        except (BlockAlteredError, BlockMissingError, MalformedError) as error:
            if required or isinstance(error, BlockAlteredError):
                self._report.add_unreadable(what, error, number, root)
