"""What a member does in each phase of a round."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing, nullcontext
from functools import partial
from typing import NamedTuple

from incentives.appeal import is_outvoted
from incentives.scores import Mark, encode_scores
from node.chain.declaration import Declaration
from node.chain.indexer import Indexer
from node.chain.ledger import Ledger
from node.chain.membership import Membership
from node.chain.messages import NO_DECLARATION, Outcome, seed_commitment
from node.chain.records import Phase, Round, Selection
from node.chain.sender import Sender
from node.config.amending import amended
from node.identity.keys import Key, OverlayIdentity, share_secret
from node.learning.model import watermark
from node.learning.model.codec import Model, State, Update
from node.learning.training.learner import Learner
from node.learning.training.local_round import RoundContext
from node.learning.valuation.validation import judge
from node.round.backlog import Backlog
from node.round.board import Means, Stall
from node.round.dealer import Dealer
from node.round.declaring import declared_figure
from node.round.families import family_of
from node.round.families.interface import ModelFamily, Trained, Turn
from node.round.fetcher import Fetcher
from node.round.holder import Holder
from node.round.joint_sums import JointSums
from node.round.mailbox import Mailbox, Submission
from node.round.outcome import outcome_of, state_after
from node.round.registration import hand_in
from node.round.secure_round import SecureRound
from node.round.selection import selection_after
from node.round.timing import trial
from node.round.validator import Validator
from node.secure.sharing import public_key
from node.storage.blob_store import BlobStore
from node.storage.journal import Journal
from node.system import tuning
from node.system.concurrency import Compute
from p2p.cid import Cid
from p2p.errors import BlockMissingError, MalformedError, StoreError
from p2p.overlay import Overlay

log = logging.getLogger(__name__)


class Trainer(NamedTuple):
    learner: Learner
    compute: Compute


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
    trainer: Trainer | None = None
    """A second model and thread, so that a straggler can validate while it trains."""


class RoundHandler:
    """The `make_` methods run on the computing thread."""

    overlay_type: type[Overlay] = Overlay
    validator_type: type[Validator] = Validator
    dealer_type: type[Dealer] = Dealer
    holder_type: type[Holder] = Holder

    def __init__(self, key: Key, indexer: Indexer, resources: Resources) -> None:
        self._key, self.indexer = key, indexer
        self.blobs, self.journal, self.learner, self._run_job, password = resources[:5]
        self._seconds, self._trainer, self.backlog = resources.seconds, resources.trainer, Backlog()
        self.membership = Membership(indexer, Sender(indexer.client, key))
        identity = OverlayIdentity(key, self.ledger.overlay_name + password)
        self._patience = self.blobs.charter.settings.fetch_seconds
        self.overlay = self.overlay_type(identity, self.blobs.store, self._patience)
        self.family = self.make_family()
        self.fetcher = Fetcher(indexer, self.blobs, self.overlay, self.family.verify)
        self.mailbox = Mailbox(indexer, self.overlay, key.address)
        self.stalled: Callable[[Stall | None], None] = lambda _: None
        """Is told whom this validator waits for in a secure sum."""
        means = (key, indexer, self.blobs, self.mailbox, self.fetcher)
        self._means = Means(*means, lambda stall: self.stalled(stall))
        self.secure = SecureRound(self._means, self.journal, self._compute, self.family)
        self._share_secret = share_secret(key, self.ledger.address)
        self._proof = key.sign(watermark.statement(self.ledger.charter.digest))
        self._published: Cid | None = None
        self._validator: Validator | None = None

    @property
    def ledger(self) -> Ledger:
        return self.indexer.ledger

    @property
    def me(self) -> int:
        return self.membership.member.id

    def start_attempt(self, round_: Round) -> None:
        self.fetcher.start_round()
        self.secure.close(unless=round_)
        self.mailbox.forget_before(round_.attempt)
        self.journal.prune(round_.updates.attempt)

    def make_family(self) -> ModelFamily:
        return family_of(self.blobs.charter)

    def make_update(self, round_: Round, base: Model) -> bytes:
        learner = self._trainer.learner if self._trainer else self.learner
        return learner.update(base, self.batch_seed(round_), self.context(round_))

    def make_declaration(self, base: Model, seconds: float | None) -> Declaration:
        """Without a turn to go by, the time is estimated."""
        seconds = self._seconds or seconds or trial(self.learner, base).training
        earlier = self.membership.member.declarations
        if earlier and self.learner.settings.declared == "signs":  # They are of the first model.
            return Declaration(earlier[0][1].loss, seconds)
        return Declaration(
            declared_figure(self.learner, base, len(self.ledger.settled) + 1), seconds
        )

    def make_marks(
        self, round_: Round, base: State, updates: Mapping[int, Update]
    ) -> dict[int, Mark]:
        marks = judge(
            self.learner,
            base,
            list(updates.values()),
            round_.game_weights(updates),
            round_.reputations_of(updates),
            round_.number,
            late=round_.updates.are_late(updates),
        )
        return dict(zip(updates, marks, strict=True))

    def make_state(self, round_: Round, base: State, updates: Mapping[int, Update]) -> State:
        return state_after(round_, self.blobs.charter, self.learner.task, base, updates)

    def make_selection(self, round_: Round) -> Selection:
        if not self.learner.settings.uses_selector:
            return Selection(frozenset(), unpaid=False)
        return selection_after(self.ledger, round_, self.learner.settings, self.learner.task)

    async def join(self, url: str) -> None:
        await self._declare_first()
        await self.membership.join(url, public_key(self._share_secret))

    async def enrol(self, name: str, url: str) -> None:
        await self.membership.enrol(name, url, public_key(self._share_secret))
        await self._declare_first()

    async def _declare_first(self) -> None:
        if self.learner.settings.selects_by_declarations:
            first = await self.blobs.read_model(self.ledger.models[0])
            declaration = await self._compute(lambda: self.make_declaration(first, None))
            await self.membership.act("declare", declaration.encode())

    async def report_back(self, url: str) -> None:
        """After a lost key was replaced, the member has none for shares."""
        await self.membership.act_with_key(public_key(self._share_secret), "reportBack", url)

    def update_keys(self) -> None:
        self.blobs.keyring.open(self.ledger.proposals, self._share_secret)

    async def commit_seed(self) -> None:
        await self.membership.check_gas(calls=2)  # Never commit without the means to reveal.
        await self.membership.act("commitSeed", seed_commitment(self._key.address, self._seed_salt))

    async def reveal_seed(self) -> None:
        await self.membership.act("revealSeed", self._seed_salt)

    async def train(self, round_: Round) -> Submission:
        if round_.voids:  # Another update that reached nobody would only spend privacy and gas.
            await self.overlay.until_linked()
        started, base = time.monotonic(), await self.fetcher.model(round_.base)

        seconds = None
        self._brief(self.learner, round_, base)
        if (manifest := await self._compute(lambda: self._saved_update(round_))) is None:
            trained = await self._train(round_, base)
            manifest = await self._compute(lambda: self._save_update(round_, base, trained))
            seconds = time.monotonic() - started
        declaration = NO_DECLARATION
        if self.learner.settings.declares:
            declaration = await self._compute(lambda: self.make_declaration(base, seconds).encode())
        log.info("round %d: trained", round_.number)
        stage = (round_.attempt, round_.base.cid.digest)
        signature = self._key.sign_hash(self.ledger.domain.update(*stage, manifest, declaration))
        return Submission(round_.attempt, self.me, manifest, signature, declaration)

    async def submit(self, round_: Round, own: Submission) -> None:
        await hand_in(self.membership, self.mailbox, round_, own, self._patience)

    async def publish(self) -> None:
        """Let the overlay at this member's update, once submission has closed."""
        if not Phase.SUBMIT < self.ledger.phase < Phase.ENDED:
            return
        root = self.ledger.round.blobs.get(self.me)
        if root != self._published and (blob := self.journal.update(self.ledger.round)):
            if blob.root == root:
                await self.blobs.run(self.blobs.keep, blob)
            self._published = root

    async def score(self, round_: Round) -> None:
        if self.journal.scores(round_) is not None:
            return
        if round_.is_secure:
            await self.secure.score(round_, self.learner, self.holder_type)
            return
        base = await self.fetcher.state(round_.base)
        seconds = (self.ledger.deadline - self.indexer.now()) / 2
        updates = await self.fetcher.available(round_, base.model, seconds)

        def score() -> None:
            marks = self.make_marks(round_, base, updates)
            self.journal.save_scores(round_, encode_scores([*map(marks.get, round_.authors)]))

        await self._compute(score)
        log.info("round %d: scored %d updates", round_.number, len(updates))

    def validator(self, round_: Round) -> Validator:
        """Once this member has scored."""
        if self._validator is None or self._validator.round is not round_:
            if (sheet := self.journal.scores(round_)) is None:
                raise StoreError("the committed scores are not in this --dir; use the one that has")
            opening = (sheet, self._secret("salt", round_.attempt, round_.updates.hash))
            means = (self._key, self.membership, self.mailbox)
            self._validator = self.validator_type(*means, round_, opening)
        return self._validator

    async def conclude(self, round_: Round) -> Outcome | None:
        """None if there are grounds to appeal."""
        if not round_.is_final and self.disputes(round_):
            log.warning("round %d: appealing: the medians are not this member's", round_.number)
            return None
        if round_.is_secure:
            return await self._compute(lambda: self.secure.conclude(round_, self.make_selection))
        base = await self.fetcher.state(round_.base)
        pulls = (self.fetcher.update(round_, author, base.model) for author in round_.valid)
        try:
            updates = dict(zip(round_.valid, await asyncio.gather(*pulls), strict=True))
        except (BlockMissingError, MalformedError) as error:
            if round_.is_final:
                raise
            log.warning("round %d: appealing: an update counts, but %s", round_.number, error)
            return None

        def combine() -> Outcome:
            state = self.make_state(round_, base, updates)
            record = self.blobs.seal_model(round_, state)
            self.fetcher.foresee(record, state.model)
            log.info("round %d: the model is %s", round_.number, record.cid)
            return outcome_of(round_, record, self.make_selection, self._has_shared)

        return await self._compute(combine)

    def disputes(self, round_: Round) -> bool:
        findings = list(round_.findings.values())
        return is_outvoted(round_.marks[self.me], findings, self._has_shared)

    def context(self, round_: Round) -> RoundContext:
        member, weights = self.membership.member, self.ledger.weights(round_.updates.trainers)
        return RoundContext(
            round_.number,
            member.weight,
            weights,
            member.submitted,
            self.journal.state_file,
            self._proof,
        )

    def batch_seed(self, round_: Round) -> int:
        """New for each submission phase, and the same however many committees rounds took."""
        return int.from_bytes(self._secret("batches", round_.number + self.ledger.voids)[:7])

    @property
    def _has_shared(self) -> bool:
        """Whether all honest validators have the same first score."""
        return self.learner.local_data.shared is not None or self.ledger.is_secure

    @property
    def _seed_salt(self) -> bytes:
        return self._secret("seed", self.ledger.address, self.ledger.seedings)

    def train_alone(self, round_: Round) -> Awaitable[bytes]:
        """Under a quorum, it may be the update that an earlier round did not wait for."""

        async def train() -> bytes:
            base = await self.fetcher.model(round_.base)
            learner, compute = self._trainer or (self.learner, self._compute)
            self._brief(learner, round_, base)
            return await compute(lambda: self.make_update(round_, base))

        if self.learner.settings.quorum == 1:
            return train()
        return self.backlog.begin(self.membership.member.submitted, train)

    def _brief(self, learner: Learner, round_: Round, base: Model) -> None:
        rounds, *_, changes = round_.amendable
        learner.settings = amended(self.blobs.charter.settings, changes, rounds)
        learner.use_shares(base.class_shares, self.context(round_))

    async def _train(self, round_: Round, base: Model) -> Trained:
        alone = partial(self.train_alone, round_)
        with closing(JointSums(self._means, round_)) as together:
            means = (self.learner, self.batch_seed(round_), self._compute, alone, together)
            return await self.family.train(Turn(round_, base, *means))

    def _saved_update(self, round_: Round) -> bytes | None:
        """What the chain is to have of it."""
        if round_.is_secure:
            own = self.secure.summand(round_)
            return own.declared.encode() if own else None
        blob = self.journal.update(round_)
        return blob.root.digest if blob else None

    def _save_update(self, round_: Round, base: Model, trained: Trained) -> bytes:
        if round_.is_secure:
            return self.secure.save_summand(round_, base, self.learner, trained).declared.encode()
        blob = self.blobs.seal_update(self.ledger, round_, self.me, trained.update)
        self.journal.save_update(round_, blob)
        return blob.root.digest

    async def _compute[T](self, job: Callable[[], T]) -> T:
        with tuning.trimmed_heap() if self.blobs.is_large else nullcontext():
            return await self._run_job(job)

    def _secret(self, *purpose: object) -> bytes:
        return self._key.derive(self.blobs.charter_cid, *purpose)
