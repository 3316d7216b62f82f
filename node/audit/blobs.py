"""The checks on stored blobs: every block's hash and, with the key, every aggregate."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from node.audit.report import Report
from node.audit.sums import check_sum
from node.chain.ledger import Ledger
from node.chain.records import ModelRecord, Round
from node.config.choices import is_own
from node.learning.model.codec import State, Update
from node.learning.tasks.loader import Task
from node.round.outcome import state_after
from node.storage.blob_store import BlobStore, evidence_of
from p2p.cid import Cid
from p2p.errors import BlockAlteredError, BlockMissingError, MalformedError
from p2p.manifest import Manifest

if TYPE_CHECKING:
    from node.audit.scores import ScoreAudit

_UNREADABLE = (BlockAlteredError, BlockMissingError, MalformedError)


class BlobAudit:
    def __init__(
        self,
        ledger: Ledger,
        blobs: BlobStore,
        task: Task | None,
        report: Report,
        scores: ScoreAudit | None,
    ) -> None:
        self._ledger, self._blobs, self._report, self._scores = ledger, blobs, report, scores
        self._task = task

    async def run(self) -> None:
        record = self._ledger.models[0]
        state = await self._model(record)
        for round_ in (one for one in self._ledger.attempts if one.sheets or one.model):
            if round_.base != record:
                record, state = round_.base, await self._model(round_.base)
            if round_.is_secure:
                if round_.model:
                    record, state = round_.model, await self._sum(round_, round_.model, state)
                continue
            updates = await self._updates(round_, state)
            if state and self._scores:
                self._scores.check(round_, state, updates)
            stored = await self._model(round_.model) if round_.model else None
            rebuilt = self._rebuild(round_, state, updates) if state else None
            if round_.model:
                record, state = round_.model, stored or rebuilt

    async def _sum(self, round_: Round, model: ModelRecord, base: State | None) -> State | None:
        stored, rebuilt = await self._model(model), None
        with suppress(*_UNREADABLE):  # What is unreadable is reported where it is read.
            evidence = evidence_of(Manifest.decode(self._blobs.store.get(model.cid)))
            findings = len(self._report.findings)
            for root in evidence:
                with self._reading(round_.number, root, "the evidence of the sum"):
                    self._read_blocks(root)
            if base and len(self._report.findings) == findings:
                check = partial(
                    check_sum, self._ledger, round_, self._blobs, base, evidence, self._report
                )
                rebuilt = await (
                    self._scores.check_probes(round_, base, check) if self._scores else check(None)
                )
        return stored or rebuilt

    async def _updates(self, round_: Round, base: State | None) -> dict[int, Update]:
        """Only those behind a model need be there, and well formed."""
        blobs, updates, needed = self._blobs, {}, set(round_.valid if round_.model else ())
        for author, root in sorted(round_.manifests.items()):
            name = f"the update of {self._ledger.named(author)}"
            reading = self._reading(round_.number, root, name, author in needed)
            # The next attempt has the same updates, and reports on them.
            with reading if not round_.superseded else suppress(*_UNREADABLE):
                if base is None:
                    self._read_blocks(root)
                else:
                    updates[author] = await blobs.read_update(
                        self._ledger, round_, author, base.model
                    )
        return updates

    async def _model(self, record: ModelRecord) -> State | None:
        blobs = self._blobs
        with self._reading(record.round, record.cid, "the model"):
            if blobs.has_key:
                model = await blobs.read_model(record)
                return await blobs.read_state(record, model)
            self._read_blocks(record.cid)
        return None

    def _rebuild(self, round_: Round, base: State, updates: dict[int, Update]) -> State | None:
        """The round's true outcome, if that is its model. Names all who attested another."""
        if is_own(self._blobs.charter.settings.aggregator) and self._task is None:
            return None
        if not (round_.attestations and updates.keys() >= {*round_.valid}):
            return None
        state = state_after(round_, self._blobs.charter, self._task, base, updates)
        honest = self._blobs.seal_model(round_, state, keep=False)
        attested = round_.attestations
        for wrong in sorted({*attested.values()} - {(honest.cid, honest.digest)}):
            names = [self._ledger.named(by) for by in sorted(attested) if attested[by] == wrong]
            deed = f"{', '.join(names)} attested a model that is not the aggregate"
            self._report.incidents.append(f"round {round_.number}: {deed}")
            if round_.model and (round_.model.cid, round_.model.digest) == wrong:
                message = f"{deed}, which is {honest.cid}, and it became the round's model"
                self._report.add("discrepancy", message, round_.number, wrong[0])
        if honest != round_.model:
            return None
        self._report.checked["aggregates"] += 1
        return state

    def _read_blocks(self, root: Cid) -> None:
        for cid in Manifest.decode(self._blobs.store.get(root)).shards:
            self._blobs.store.get(cid)

    @contextmanager
    def _reading(self, number: int, root: Cid, what: str, required: bool = True) -> Iterator[None]:
        try:
            yield
            self._report.checked["blobs"] += 1
        except _UNREADABLE as error:
            if required or isinstance(error, BlockAlteredError):
                self._report.add_unreadable(what, error, number, root)
