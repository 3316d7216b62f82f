"""One member at work: carries out each duty that the chain gives it."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import NamedTuple, Protocol, TypeVar

from incentives.scores import Score, encode_scores
from node.chain.contract import commitment
from node.chain.follower import Follower
from node.chain.ledger import Ledger, ModelRecord, Phase, Round, Status
from node.chain.membership import Membership
from node.chain.sender import Sender
from node.collector import Collector, RefusedModelError
from node.concurrency import race
from node.duties import Action, Duty, duty_of
from node.errors import ChainError, RevertedError
from node.journal import Journal
from node.keys import Key, OverlayIdentity
from node.learning.codec import Model, Update
from node.timekeeper import keep_time
from node.vault import Vault
from p2p.cid import Cid
from p2p.errors import BlockMissingError, MalformedError, StoreError
from p2p.manifest import Blob
from p2p.overlay import Overlay

log = logging.getLogger(__name__)
T = TypeVar("T")

MAX_RETRY_SECONDS = 15


class Learning(Protocol):
    def update(self, base: Model, seed: int) -> bytes: ...

    def score(
        self, base: Model, updates: Sequence[Update], weights: Sequence[int]
    ) -> list[Score]: ...


class Endpoint(NamedTuple):
    """With no URL, the member only dials out."""

    url: str = ""
    listener: socket.socket | None = None
    tls: ssl.SSLContext | None = None


class Workshop(NamedTuple):
    """A member's private means."""

    vault: Vault
    journal: Journal
    learning: Learning
    compute: Executor
    """One thread: torch's generators and the module are not to be shared."""


class Peer:
    def __init__(
        self, key: Key, follower: Follower, workshop: Workshop, endpoint: Endpoint
    ) -> None:
        self._key, self._follower, self._endpoint = key, follower, endpoint
        self._vault, self._journal, self._learning, self._executor = workshop
        self.membership = Membership(follower, Sender(follower.rpc, key))
        identity = OverlayIdentity(key, f"{self.ledger.chain_id} {self.ledger.address}")
        patience = self._vault.charter.settings.fetch_seconds
        self.overlay = Overlay(identity, self._vault.store, patience)
        self.collector = Collector(follower, self._vault, self.overlay)
        self.may_rejoin = False
        self.finished = asyncio.Event()
        """The member is out or the federation over. It still serves blocks until stopped."""
        self._published: Cid | None = None
        self._attempt = 0

    @property
    def ledger(self) -> Ledger:
        return self._follower.ledger

    def duty(self) -> Duty:
        return duty_of(self.ledger, self.membership.member, self._endpoint.url, self.may_rejoin)

    async def run(self) -> None:
        try:
            await race(
                self._track_roster(),
                self.overlay.mesh.run(self._endpoint.listener, self._endpoint.tls),
                keep_time(self.membership),
                self._work(),
            )
        finally:
            self.membership.sender.abandon()

    async def _track_roster(self) -> None:
        seen = None
        while True:
            ledger = self.ledger
            if ledger.phase is not Phase.SETUP and seen != (ledger, ledger.roster_changes):
                seen, ended = (ledger, ledger.roster_changes), ledger.phase is Phase.ENDED
                self.overlay.mesh.set_roster(
                    {m.address: m.url for m in ledger.members if m.status is Status.ACTIVE},
                    {m.address for m in ledger.members if m.staked or ended},
                )
            await self._follower.next_change()

    async def _work(self) -> None:
        while True:
            duty = self.duty()
            self.may_rejoin &= not self.membership.member.staked
            if duty.attempt != self._attempt:
                self._attempt = duty.attempt
                self.collector.start_round()
                self._journal.prune(duty.attempt)
            await race(self._overtaken(duty), self._persist(duty))

    async def _overtaken(self, duty: Duty) -> None:
        await self._follower.until(lambda: self.duty() != duty)

    async def _persist(self, duty: Duty) -> None:
        """Try until the duty is done or overtaken. Only the member's own faults end the peer."""
        pause = 0.5
        while self.duty() == duty:
            try:
                await self._perform(duty.action)
                if duty.action in (Action.FOLLOW, Action.FINISH):
                    await asyncio.Future()
                continue
            except (RefusedModelError, BlockMissingError) as error:
                log.warning("%s", error)
                await self._consider_revert(error)
            except RevertedError as error:
                if error.reason == "Understaked":
                    raise
                # Others have closed the phase first, as the ledger will soon show.
                level = logging.DEBUG if error.reason == "WrongPhase" else logging.INFO
                log.log(level, "%s: %s", duty.action.name.lower(), error)
            except (ChainError, StoreError, MalformedError) as error:
                log.warning(
                    "%s failed, and will be tried again: %s", duty.action.name.lower(), error
                )
            await asyncio.sleep(pause)
            pause = min(2 * pause, MAX_RETRY_SECONDS)

    async def _perform(self, action: Action) -> None:
        act = self.membership.act
        if action is Action.REVEAL:
            await self._reveal(self.ledger.round)
        await self._publish()
        match action:
            case Action.JOIN:
                pledge = commitment(0, self._key.address, b"", self._salt(0))
                await self.membership.join(self._endpoint.url, pledge)
            case Action.REPORT_BACK:
                await act("reportBack", self._endpoint.url)
            case Action.REVEAL_SEED:
                await act("reveal", 0, b"", self._salt(0))
            case Action.TRAIN:
                await self._train(self.ledger.round)
            case Action.SCORE:
                await self._score(self.ledger.round)
            case Action.ATTEST:
                await self._attest(self.ledger.round)
            case Action.FOLLOW:
                await self.collector.model(self.ledger.model)
            case Action.FINISH:
                try:
                    if self.ledger.phase is Phase.ENDED:
                        await self.collector.model_and_momentum(self.ledger.model)
                except (RefusedModelError, BlockMissingError) as error:
                    log.warning("the final model is not stored here: %s", error)
                self.finished.set()

    async def _train(self, round_: Round) -> None:
        base = await self.collector.model(round_.base)
        ledger, me = self.ledger, self.membership.member.id
        seed = int.from_bytes(self._secret("batches", round_.attempt)[:7])

        def train() -> Blob:
            if (blob := self._journal.update(round_)) is None:
                blob = self._vault.seal_update(
                    ledger, round_, me, self._learning.update(base, seed)
                )
                self._journal.save_update(round_, blob)
            return blob

        blob = await self._compute(train)
        await self.membership.act("submit", round_.attempt, blob.root.digest)
        log.info("round %d: submitted update %s", round_.number, blob.root)

    async def _publish(self) -> None:
        if not Phase.SUBMIT < self.ledger.phase < Phase.ENDED:
            return
        root = self.ledger.round.manifests.get(self.membership.member.id)
        if root != self._published and (blob := self._journal.update(self.ledger.round)):
            if blob.root == root:
                await asyncio.to_thread(self._vault.keep, blob)
            self._published = root

    async def _score(self, round_: Round) -> None:
        base, _ = await self.collector.model_and_momentum(round_.base)
        seconds = (self.ledger.deadline - self._follower.now()) / 2
        updates = await self.collector.available(round_, base, seconds)
        weights = self.ledger.weights(updates)

        def score() -> bytes:
            values = self._learning.score(base, list(updates.values()), weights) if updates else []
            scores = dict(zip(updates, values, strict=True))
            sheet = encode_scores([scores.get(author) for author in round_.authors])
            pledge = commitment(
                round_.attempt, self._key.address, sheet, self._salt(round_.attempt)
            )
            self._journal.save_scores(round_.attempt, pledge, sheet)
            return pledge

        pledge = await self._compute(score)
        await self.membership.check_gas(calls=3)  # Never commit without the means to reveal.
        await self.membership.act("commit", round_.attempt, len(round_.manifests), pledge)
        log.info("round %d: scored %d updates", round_.number, len(updates))

    async def _reveal(self, round_: Round) -> None:
        sheet = self._journal.scores(round_.attempt, round_.commitments[self.membership.member.id])
        if sheet is None:
            raise StoreError(
                "the committed scores are not in this --dir; use the one that has them"
            )
        await self.membership.act("reveal", round_.attempt, sheet, self._salt(round_.attempt))

    async def _attest(self, round_: Round) -> None:
        vault = self._vault
        base = await self.collector.model_and_momentum(round_.base)
        pulls = (self.collector.update(round_, author, base[0]) for author in round_.accepted)
        updates, ledger = await asyncio.gather(*pulls), self.ledger

        def combine() -> ModelRecord:
            state, blob, record = vault.aggregate_round(ledger, round_, base, updates)
            vault.keep(blob)
            self.collector.foresee(record, *state)
            return record

        record = await self._compute(combine)
        await self.membership.act("attest", round_.attempt, record.cid.digest, record.digest)
        log.info("round %d: attested model %s", round_.number, record.cid)

    async def _consider_revert(self, error: Exception) -> None:
        """A bad model gets a vote at once, one that nobody serves after half a submission phase."""
        ledger, member = self.ledger, self.membership.member
        left = ledger.deadline - self._follower.now()
        overdue = ledger.phase is Phase.SUBMIT and left < ledger.rules["submitSeconds"] / 2
        target = self.collector.last_trusted(ledger.model)
        if member.id in ledger.revert_voters or target == ledger.model:
            return
        if isinstance(error, RefusedModelError) or overdue:
            try:
                await self.membership.act("voteRevert", target.cid.digest, target.digest)
            except ChainError as refusal:
                log.info("could not vote to revert: %s", refusal)

    async def _compute(self, job: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._executor, job)

    def _salt(self, attempt: int) -> bytes:
        return self._secret("salt", attempt)

    def _secret(self, purpose: str, attempt: int) -> bytes:
        return self._key.derive(self._vault.charter_cid, purpose, attempt)
