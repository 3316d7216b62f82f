"""One member at work: turns to each duty that the chain gives it, until it is done."""

import asyncio
import logging
import socket
import ssl
from typing import NamedTuple

from node.chain.ledger import Ledger
from node.chain.records import Phase, Status
from node.errors import ChainError, DivergedError, RevertedError
from node.round.deadlines import keep_time
from node.round.duties import Action, Duty, duty_of
from node.round.fetcher import RefusedModelError
from node.round.handler import RoundHandler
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
        self._attempt = 0

    @property
    def ledger(self) -> Ledger:
        return self._indexer.ledger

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

        def changed() -> bool:
            ledger = self.ledger
            return ledger.phase is not Phase.SETUP and seen != (ledger, ledger.roster_changes)

        while True:
            await self._indexer.until(changed)
            ledger = self.ledger
            seen, ended = (ledger, ledger.roster_changes), ledger.phase is Phase.ENDED
            self.overlay.mesh.set_roster(
                {m.address: m.url for m in ledger.members if m.status is Status.ACTIVE},
                {m.address for m in ledger.members if m.staked or ended},
            )

    async def _work(self) -> None:
        while True:
            duty = self.duty()
            self.may_rejoin &= not self.membership.member.staked
            if duty.attempt != self._attempt:
                self._attempt = duty.attempt
                self._handler.start_round(duty.attempt)
            await race(self._overtaken(duty), self._persist(duty))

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
                log.warning(
                    "%s failed, and will be tried again: %s", duty.action.name.lower(), error
                )
            await asyncio.sleep(pause)
            pause = min(2 * pause, MAX_RETRY_SECONDS)

    async def sit_out(self, error: DivergedError) -> None:
        """Training has worked before, and so may again from the next model."""
        log.error("%s", error)
        await asyncio.Future()

    async def perform(self, action: Action) -> None:
        handler = self._handler
        if action is Action.REVEAL:
            await handler.reveal(self.ledger.round)
        await handler.publish()
        match action:
            case Action.JOIN:
                await handler.join(self._endpoint.url)
            case Action.REPORT_BACK:
                await self.membership.act("reportBack", self._endpoint.url)
            case Action.REVEAL_SEED:
                await self.membership.act("reveal", 0, b"", handler.salt(0))
            case Action.TRAIN:
                await handler.train(self.ledger.round)
            case Action.SCORE:
                await handler.score(self.ledger.round)
            case Action.ATTEST:
                await handler.attest(self.ledger.round)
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
