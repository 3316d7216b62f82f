"""What a member does in each phase of a round."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import NamedTuple

from incentives.appeal import is_outvoted
from incentives.scores import Mark, encode_scores
from node.chain.contract import commitment
from node.chain.declaration import Declaration
from node.chain.indexer import Indexer
from node.chain.ledger import Ledger
from node.chain.membership import Membership
from node.chain.records import ModelRecord, Phase, Round, Selection
from node.chain.sender import Sender
from node.identity.keys import Key, OverlayIdentity
from node.learning.evaluation import evaluate_holdout
from node.learning.model.codec import Model, State, Update
from node.learning.training.learner import Learner
from node.learning.training.local_round import RoundContext
from node.learning.valuation.validation import judge
from node.round.fetcher import Fetcher
from node.round.outcome import state_after
from node.round.selection import selection_after
from node.round.timing import trial
from node.storage.blob_store import BlobStore
from node.storage.journal import Journal
from node.system import tuning
from node.system.concurrency import Compute
from p2p.cid import Cid
from p2p.errors import BlockMissingError, MalformedError, StoreError
from p2p.overlay import Overlay

log = logging.getLogger(__name__)


class Resources(NamedTuple):
    """What one member works with, and shares with no other."""

    blobs: BlobStore
    journal: Journal
    learner: Learner
    compute: Compute
    """On one thread: torch's generators and the module are not to be shared."""
    password: str = ""
    """Needed besides a member's key to enter the overlay, since a devnet's keys are no secret."""
    seconds: float | None = None
    """What training takes on simulated hardware, in place of the clock's time."""


class RoundHandler:
    """The `make_` methods run on the computing thread."""

    overlay_type: type[Overlay] = Overlay

    def __init__(self, key: Key, indexer: Indexer, resources: Resources) -> None:
        self._key, self.indexer = key, indexer
        self.blobs, self.journal, self.learner, self._run_job, password, self._seconds = resources
        self.membership = Membership(indexer, Sender(indexer.client, key))
        identity = OverlayIdentity(key, f"{self.ledger.chain_id} {self.ledger.address}{password}")
        patience = self.blobs.charter.settings.fetch_seconds
        self.overlay = self.overlay_type(identity, self.blobs.store, patience)
        self.fetcher = Fetcher(indexer, self.blobs, self.overlay)
        self._published: Cid | None = None

    @property
    def ledger(self) -> Ledger:
        return self.indexer.ledger

    @property
    def me(self) -> int:
        return self.membership.member.id

    def start_round(self, attempt: int) -> None:
        self.fetcher.start_round()
        self.journal.prune(attempt)

    def make_update(self, round_: Round, base: Model) -> bytes:
        return self.learner.update(base, self.batch_seed(round_), self.context(round_))

    def make_declaration(self, base: Model, seconds: float | None) -> Declaration:
        """Without a turn to go by, the time is estimated."""
        seconds = self._seconds or seconds or trial(self.learner, base).training
        number = len(self.ledger.settled) + 1
        loss = evaluate_holdout(self.learner, base.tensors, number, with_metrics=False).loss
        return Declaration(loss or 0.0, seconds)

    def make_marks(
        self, round_: Round, base: State, updates: Mapping[int, Update]
    ) -> dict[int, Mark]:
        marks = judge(
            self.learner,
            base,
            list(updates.values()),
            self.ledger.weights(updates),
            round_.reputations_of(updates),
            round_.number,
        )
        return dict(zip(updates, marks, strict=True))

    def make_state(self, round_: Round, base: State, updates: Mapping[int, Update]) -> State:
        charter, task = self.blobs.charter, self.learner.task
        return state_after(self.ledger, round_, charter, task, base, updates)

    def make_selection(self, round_: Round) -> Selection:
        return selection_after(self.ledger, round_, self.learner.settings, self.learner.task)

    async def join(self, url: str) -> None:
        if self.learner.settings.selects_by_declarations:
            first = await self.blobs.read_model(self.ledger.models[0])
            await self._declare(first, None)
        await self.membership.join(url, self.pledge(0, b""))

    async def train(self, round_: Round) -> None:
        started, base = time.monotonic(), await self.fetcher.model(round_.base)

        def train() -> tuple[Cid, float | None]:
            if (blob := self.journal.update(round_)) is not None:
                return blob.root, None
            blob = self.blobs.seal_update(
                self.ledger, round_, self.me, self.make_update(round_, base)
            )
            self.journal.save_update(round_, blob)
            return blob.root, time.monotonic() - started

        root, seconds = await self._compute(train)
        if self.learner.settings.declares:
            await self._declare(base, seconds)
        await self.membership.act("submit", round_.attempt, root.digest)
        log.info("round %d: submitted update %s", round_.number, root)

    async def publish(self) -> None:
        """Let the overlay at this member's update, once submission has closed."""
        if not Phase.SUBMIT < self.ledger.phase < Phase.ENDED:
            return
        root = self.ledger.round.manifests.get(self.me)
        if root != self._published and (blob := self.journal.update(self.ledger.round)):
            if blob.root == root:
                await self.blobs.run(self.blobs.keep, blob)
            self._published = root

    async def score(self, round_: Round) -> None:
        base = await self.fetcher.state(round_.base)
        seconds = (self.ledger.deadline - self.indexer.now()) / 2
        updates = await self.fetcher.available(round_, base.model, seconds)

        def score() -> bytes:
            marks = self.make_marks(round_, base, updates)
            sheet = encode_scores([marks.get(author) for author in round_.authors])
            pledge = self.pledge(round_.attempt, sheet)
            self.journal.save_scores(round_.attempt, pledge, sheet)
            return pledge

        pledge = await self._compute(score)
        await self.membership.check_gas(calls=3)  # Never commit without the means to reveal.
        await self.membership.act("commit", round_.attempt, len(round_.manifests), pledge)
        log.info("round %d: scored %d updates", round_.number, len(updates))

    async def reveal(self, round_: Round) -> None:
        sheet = self.journal.scores(round_.attempt, round_.commitments[self.me])
        if sheet is None:
            raise StoreError(
                "the committed scores are not in this --dir; use the one that has them"
            )
        await self.membership.act("reveal", round_.attempt, sheet, self.salt(round_.attempt))

    async def attest(self, round_: Round) -> None:
        if self.ledger.may_appeal and self.disputes(round_):
            return await self._appeal(round_, "the medians are not the shared set's scores")
        base = await self.fetcher.state(round_.base)
        pulls = (self.fetcher.update(round_, author, base.model) for author in round_.valid)
        try:
            updates = dict(zip(round_.valid, await asyncio.gather(*pulls), strict=True))
        except (BlockMissingError, MalformedError) as error:
            if not self.ledger.may_appeal:
                raise
            return await self._appeal(round_, f"an update counts as valid, but {error}")

        def combine() -> ModelRecord:
            state = self.make_state(round_, base, updates)
            record = self.blobs.seal_model(round_.number, round_.base, state)
            self.fetcher.foresee(record, state.model)
            return record

        record = await self._compute(combine)
        attested = (round_.attempt, record.cid.digest, record.digest)
        if self.ledger.uses_selector:
            selection = await self._compute(lambda: self.make_selection(round_))
            await self.membership.act("attestAndName", *attested, selection.encode())
        else:
            await self.membership.act("attest", *attested)
        log.info("round %d: attested model %s", round_.number, record.cid)
        return None

    def disputes(self, round_: Round) -> bool:
        """Without a shared set, honest validators disagree, and none can tell a lie from that."""
        shared = self.learner.local_data.shared is not None
        return shared and is_outvoted(round_.scores[self.me], round_.verdicts)

    def context(self, round_: Round) -> RoundContext:
        member, weights = self.membership.member, self.ledger.weights(round_.trainers)
        return RoundContext(
            round_.number, member.weight, weights, member.submitted, self.journal.state_file
        )

    def batch_seed(self, round_: Round) -> int:
        """New for each submission phase, and the same whether or not rounds were appealed."""
        return int.from_bytes(self._secret("batches", round_.attempt - self.ledger.appeals)[:7])

    def pledge(self, attempt: int, sheet: bytes) -> bytes:
        return commitment(attempt, self._key.address, sheet, self.salt(attempt))

    def salt(self, attempt: int) -> bytes:
        return self._secret("salt", attempt)

    async def _declare(self, base: Model, seconds: float | None) -> None:
        declaration = await self._compute(lambda: self.make_declaration(base, seconds))
        await self.membership.act("declare", *declaration.encode())

    async def _appeal(self, round_: Round, grounds: str) -> None:
        log.warning("round %d: appealing, because %s", round_.number, grounds)
        await self.membership.act("appeal", round_.attempt)

    async def _compute[T](self, job: Callable[[], T]) -> T:
        with tuning.trimmed_heap() if self.blobs.is_large else nullcontext():
            return await self._run_job(job)

    def _secret(self, purpose: str, attempt: int) -> bytes:
        return self._key.derive(self.blobs.charter_cid, purpose, attempt)
