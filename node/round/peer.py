"""One member at work: turns to each duty that the chain gives it, until it is done."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from node.chain.ledger import Ledger
from node.chain.records import Phase, Round, Status, Updates
from node.errors import ChainError, DivergedError, RevertedError
from node.identity.keys import reader_key
from node.round.deadlines import keep_time
from node.round.duties import Action, Duty, duty_of, owes_reveal
from node.round.fetcher import RefusedModelError
from node.round.handler import RoundHandler
from node.round.registration import Registrar
from node.round.seller import sell
from node.secure.messages import SumFailedError
from node.storage.keyring import KeyMissingError
from node.system.concurrency import race
from p2p.errors import BlockMissingError, MalformedError, StoreError

log = logging.getLogger(__name__)

MAX_RETRY_SECONDS = 15


class Endpoint(NamedTuple):
    """With no URL, the member only dials out."""

    url: str = ""
    listener: socket.socket | None = None
    tls: ssl.SSLContext | None = None


class Peer:
    def __init__(self, handler: RoundHandler, endpoint: Endpoint) -> None:
        self._handler, self._endpoint = handler, endpoint
        self._indexer, self.membership = handler.indexer, handler.membership
        self.overlay, self.fetcher = handler.overlay, handler.fetcher
        self.may_rejoin = False
        self.finished = asyncio.Event()
        """The member is out or the federation over. It still serves blocks until stopped."""
        self.is_stopping = False
        """It then takes on nothing new."""
        self._attempt = 0
        self._handed_in: Updates | None = None

    @property
    def ledger(self) -> Ledger:
        return self._indexer.ledger

    def duty(self) -> Duty:
        return duty_of(self.ledger, self.membership.member, self._endpoint.url, self.may_rejoin)

    @property
    def would_lose(self) -> str | None:
        """What stopping now would cost."""
        ledger, member = self.ledger, self.membership.member
        if self.membership.acting or owes_reveal(ledger, member):
            return "a part of the stake"
        if ledger.attempts and (round_ := ledger.round).closed is None:
            is_on_its_way = ledger.phase is Phase.SUBMIT and round_.updates is self._handed_in
            if is_on_its_way or member.id in round_.manifests:
                return "this round's pay"
        return None

    async def enrol(self, name: str) -> None:
        await self._handler.enrol(name, self._endpoint.url)

    async def run(self) -> None:
        try:
            await race(
                self._track_roster(),
                self.overlay.mesh.run(self._endpoint.listener, self._endpoint.tls),
                keep_time(self.membership),
                self._work(),
                self._register(),
                self._deal(),
                sell(self.membership, self._handler.blobs),
            )
        finally:
            self.membership.sender.abandon()
            self._handler.secure.close()
            self._handler.backlog.close()

    async def _track_roster(self) -> None:
        seen = None

        def changed() -> bool:
            ledger = self.ledger
            return ledger.phase is not Phase.SETUP and seen != (ledger, ledger.roster_changes)

        while True:
            await self._indexer.until(changed)
            ledger = self.ledger
            seen, ended = (ledger, ledger.roster_changes), ledger.phase is Phase.ENDED
            self._handler.update_keys()
            guests = {sale.buyer for sale in ledger.sales} - ledger.by_address.keys()
            with suppress(KeyMissingError):
                key = self._handler.blobs.keyring.key(ledger.amendable.rotations)
                guests.add(reader_key(key).address)
            self.overlay.mesh.guests = guests
            self.overlay.mesh.set_roster(
                {m.address: m.url for m in ledger.members if m.status is Status.ACTIVE},
                {
                    m.address
                    for m in ledger.members
                    if m.staked or (ended and m.status is not Status.REMOVED)
                },
            )

    async def _work(self) -> None:
        while True:
            duty = self.duty()
            self.may_rejoin &= not self.membership.member.staked
            if self.ledger.attempt != self._attempt and self.ledger.attempts:
                self._attempt = self.ledger.attempt
                self._handler.start_attempt(self.ledger.round)
            await race(self._overtaken(duty), self._persist(duty))

    async def _register(self) -> None:
        """As the first validator, beside whatever else this member has to do."""

        def assignment() -> Round | None:
            ledger = self.ledger
            is_open = ledger.phase is Phase.SUBMIT and ledger.due
            is_first = is_open and self._handler.me in ledger.round.committee[:1]
            return ledger.round if is_first else None

        async def persist(registrar: Registrar) -> None:
            while True:
                try:
                    await registrar.register()
                except ChainError as error:
                    log.info("could not register the updates: %s", error)
                    await asyncio.sleep(1)

        while True:
            await self._indexer.until(assignment)
            registrar = Registrar(self.membership, self._handler.mailbox, self.ledger.round)
            over = self._indexer.until(lambda: assignment() is not registrar.round)  # noqa: B023
            await race(over, persist(registrar))

    async def _deal(self) -> None:
        """As an author, once for each committee."""

        def assignment() -> Round | None:
            ledger = self.ledger
            is_open = ledger.is_secure and ledger.phase is Phase.SCORE
            return ledger.round if is_open and self._handler.me in ledger.round.manifests else None

        async def persist() -> None:
            while True:
                try:
                    await self.perform(Action.DEAL)
                    await asyncio.Future()
                except (
                    BlockMissingError,
                    MalformedError,
                    StoreError,
                    RefusedModelError,
                    SumFailedError,
                ) as error:
                    self.note_failure(Action.DEAL, error)
                    await asyncio.sleep(1)

        while True:
            await self._indexer.until(assignment)
            round_ = self.ledger.round
            over = self._indexer.until(lambda: assignment() is not round_)  # noqa: B023
            await race(over, persist())

    async def _overtaken(self, duty: Duty) -> None:
        await self._indexer.until(lambda: self.duty() != duty)

    async def _persist(self, duty: Duty) -> None:
        """Try until the duty is done or overtaken. Only the member's own faults end the peer."""
        pause = 0.5
        while self.duty() == duty:
            try:
                await self.perform(duty.action)
                if duty.action in (Action.FOLLOW, Action.FINISH):
                    await asyncio.Future()
                continue
            except (RefusedModelError, BlockMissingError) as error:
                log.warning("%s", error)
                await self._consider_revert(error)
            except DivergedError as error:
                if not self.membership.member.submitted:
                    raise
                await self.sit_out(error)
            except RevertedError as error:
                if error.reason == "Understaked":
                    raise
                # Others have closed the phase first, as the ledger will soon show.
                level = logging.DEBUG if error.reason == "WrongPhase" else logging.INFO
                log.log(level, "%s: %s", duty.action.name.lower(), error)
            except (ChainError, StoreError, MalformedError) as error:
                self.note_failure(duty.action, error)
            await asyncio.sleep(pause)
            pause = min(2 * pause, MAX_RETRY_SECONDS)

    def note_failure(self, action: Action, error: Exception) -> None:
        log.warning("%s failed, and will be tried again: %s", action.name.lower(), error)

    async def sit_out(self, error: DivergedError) -> None:
        """Training has worked before, and so may again from the next model."""
        log.error("%s", error)
        await asyncio.Future()

    async def confer[*Given](
        self, step: Callable[[*Given], Awaitable[None]], *given: *Given
    ) -> None:
        """The part of a duty that waits for other members, once this one's own work is done."""
        await step(*given)

    async def perform(self, action: Action) -> None:
        handler = self._handler
        handler.update_keys()
        await handler.publish()
        match action:
            case Action.JOIN | Action.COMMIT_SEED if self.is_stopping:
                await asyncio.Future()
            case Action.JOIN:
                await handler.join(self._endpoint.url)
            case Action.REPORT_BACK:
                await handler.report_back(self._endpoint.url)
            case Action.COMMIT_SEED:
                await handler.commit_seed()
            case Action.REVEAL_SEED:
                await handler.reveal_seed()
            case Action.TRAIN:
                round_ = self.ledger.round
                own = await handler.train(round_)
                if self.is_stopping and self._handed_in is not round_.updates:
                    await asyncio.Future()
                self._handed_in = round_.updates
                await self.confer(handler.submit, round_, own)
            case Action.DEAL:
                await handler.secure.deal(self.ledger.round, handler.dealer_type)
            case Action.SCORE:
                await handler.score(round_ := self.ledger.round)
                await self.confer(handler.validator(round_).agree, handler.conclude)
            case Action.REVEAL:
                await handler.validator(self.ledger.round).reveal()
            case Action.ATTEST:
                await handler.validator(self.ledger.round).attest(handler.conclude)
            case Action.FOLLOW:
                await self.fetcher.model(self.ledger.model)
            case Action.FINISH:
                try:
                    if self.ledger.phase is Phase.ENDED:
                        await self.fetcher.state(self.ledger.model)
                except (RefusedModelError, BlockMissingError) as error:
                    log.warning("the final model is not stored here: %s", error)
                self.finished.set()

    async def _consider_revert(self, error: Exception) -> None:
        """A bad model gets a vote at once, one that nobody serves after half a submission phase."""
        ledger, member = self.ledger, self.membership.member
        left = ledger.deadline - self._indexer.now()
        overdue = ledger.phase is Phase.SUBMIT and left < ledger.rules["submitSeconds"] / 2
        target = self.fetcher.last_trusted(ledger.model)
        if member.id in ledger.revert_voters or target == ledger.model:
            return
        if isinstance(error, RefusedModelError) or overdue:
            try:
                await self.membership.act("voteRevert", target.cid.digest, target.digest)
            except ChainError as refusal:
                log.info("could not vote to revert: %s", refusal)
