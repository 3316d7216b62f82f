"""Peers of different speed and availability, and the time that their rounds would take."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, override

import numpy as np

from devnet.news import Absent, News, Stalled, Waiting
from devnet.options import Options
from incentives.quorum import EVERYONE
from node.chain.ledger import Ledger
from node.chain.records import Round
from node.config.settings import Settings
from node.errors import DivergedError
from node.round.board import Stall
from node.round.duties import Action
from node.round.handler import RoundHandler
from node.round.peer import Endpoint, Peer
from p2p.errors import StoreError

SAMPLES_A_SECOND = 100
"""Of the fastest peer."""


class Pace(NamedTuple):
    seconds: float
    """To train once."""
    late: bool
    """That is beyond the deadline."""
    availability: float
    seed: int

    def is_away(self, attempt: int) -> bool:
        return np.random.default_rng([self.seed, attempt]).random() >= self.availability


def deal_paces(options: Options, settings: Settings, samples: Sequence[int]) -> list[Pace]:
    random = np.random.default_rng(int.from_bytes(options.secret("paces")))
    slowness = random.permutation(np.geomspace(1, options.speeds or 1, len(samples)))
    presence = random.permutation(np.linspace(options.availability, 1, len(samples)))
    paces = []
    for count, slow, present in zip(samples, slowness.tolist(), presence.tolist(), strict=True):
        seconds = count * settings.epochs * slow / SAMPLES_A_SECOND
        late = (
            options.speeds is not None
            and seconds > settings.submit_seconds
            and settings.quorum == 1
        )
        paces.append(Pace(seconds, late, present, int(random.integers(2**63))))
    return paces


class Clock:
    """Simulated time under a quorum. A peer trains anew once a round has taken its update."""

    def __init__(self, ledger: Ledger, paces: Sequence[Pace], rounds: int) -> None:
        self._ledger, self._paces, self.now = ledger, paces, 0.0
        self._ready = [pace.seconds for pace in paces]
        for round_ in ledger.settled[:rounds]:
            self.pass_round(round_)

    def pass_round(self, round_: Round) -> None:
        updates = round_.updates
        deadlines = round_.voids + bool(
            {*updates.trainers} - {*updates.manifests} - updates.stragglers
        )
        waited = self.now + deadlines * self._ledger.rules["submitSeconds"]
        self.now = max(waited, *(self._ready[author] for author in updates.manifests))
        for author in updates.manifests:
            self._ready[author] = self.now + self._paces[author].seconds

    def first_quorum(self) -> list[int]:
        """The peers of the current round who are ready before it closes."""
        ledger, chosen = self._ledger, list[int]()
        for member in sorted(sorted(ledger.asked), key=self._ready.__getitem__):
            if not (ledger.is_quorum(chosen) or self._paces[member].is_away(ledger.attempt)):
                chosen.append(member)
        return chosen


def simulated_seconds(ledger: Ledger, settled: Round, paces: Sequence[Pace]) -> float:
    """The waits for each attempt's slowest trainer. One that fails to submit costs the deadline."""
    if ledger.rules["quorum"] < EVERYONE:
        clock = Clock(ledger, paces, settled.number - 1)
        before = clock.now
        clock.pass_round(settled)
        return clock.now - before
    first = ledger.settled[settled.number - 2].attempt if settled.number > 1 else 0
    total = 0.0
    for one in ledger.attempts[first : settled.attempt]:
        if one.updates.attempt == one.attempt:
            whole = one.manifests and len(one.manifests) == len(one.updates.trainers)
            total += (
                max(paces[m].seconds for m in one.updates.trainers)
                if whole
                else ledger.rules["submitSeconds"]
            )
    return total


class PacedPeer(Peer):
    """Tells the launcher when it will not act, and when it only waits for the others."""

    def __init__(
        self,
        handler: RoundHandler,
        endpoint: Endpoint,
        paces: Sequence[Pace],
        tell: Callable[[News], None],
    ) -> None:
        super().__init__(handler, endpoint)
        self._paces, self._pace, self._tell = paces, paces[handler.me], tell
        self._stall: Stall | None = None
        handler.stalled = self._stalled

    def _stalled(self, stall: Stall | None) -> None:
        if stall != self._stall:
            self._stall = stall
            self._tell(Stalled(self.membership.sender.address, self.ledger.stage, stall))

    def _is_straggler(self) -> bool:
        if (ledger := self.ledger).rules["quorum"] == EVERYONE:
            return False
        return (
            self._handler.me not in Clock(ledger, self._paces, len(ledger.settled)).first_quorum()
        )

    @override
    def note_failure(self, action: Action, error: Exception) -> None:
        """All peers share one store, so none can go on without it."""
        if isinstance(error, StoreError):
            raise error
        super().note_failure(action, error)

    @override
    async def sit_out(self, error: DivergedError) -> None:
        self._tell(Absent(self.membership.sender.address, self.ledger.stage))
        await super().sit_out(error)

    @override
    async def confer[*Given](
        self, step: Callable[[*Given], Awaitable[None]], *given: *Given
    ) -> None:
        self._tell(Waiting(self.membership.sender.address, self.ledger.stage))
        await super().confer(step, *given)

    @override
    async def perform(self, action: Action) -> None:
        """It is away for whole attempts, and so never between committing and revealing."""
        away = action in (Action.TRAIN, Action.DEAL, Action.SCORE) and self._pace.is_away(
            self.ledger.attempt
        )
        if not away and action is Action.TRAIN and self._is_straggler():
            training = self._handler.train_alone(self.ledger.round)
            self._tell(Absent(self.membership.sender.address, self.ledger.stage))
            await training
            await asyncio.Future()
        if away or (action is Action.TRAIN and self._pace.late):
            self._tell(Absent(self.membership.sender.address, self.ledger.stage))
            await asyncio.Future()
        await super().perform(action)
