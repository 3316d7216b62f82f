"""Watches a devnet from outside: measures each round, and skips waits for peers that are gone."""

import asyncio
import time
from collections.abc import Sequence
from typing import Protocol

from devnet.pace import Pace, simulated_seconds
from devnet.report import RoundResult
from devnet.worker import Absent, News, Traffic
from node.chain.follower import Follower
from node.chain.ledger import Ledger
from node.chain.records import Phase, Round
from node.concurrency import at_most
from node.home import Home
from node.learning.data import Samples
from node.learning.network import Network
from node.learning.objective import Objective
from node.learning.schema import Tensors
from node.observations import Measure, Observations, flows_of
from node.vault import Vault
from p2p.errors import FedledgerError

MAX_VOID_ATTEMPTS = 20


class Progress(Protocol):
    def waiting(self, ledger: Ledger) -> None: ...

    def settled(self, result: RoundResult) -> None: ...


class Observer:
    def __init__(
        self, follower: Follower, home: Home, progress: Progress, paces: Sequence[Pace]
    ) -> None:
        self._paces = paces
        self._follower, self._home, self._progress = follower, home, progress
        self._seen = Observations()
        self._traffic: dict[tuple[str, str], int] = {}
        self._boundaries: list[float] = []
        self._absent: set[Absent] = set()
        self._news = asyncio.Event()
        self.results: list[RoundResult] = []

    def hear(self, news: News) -> None:
        if isinstance(news, Traffic):
            self._traffic |= news.sent
        elif isinstance(news, Absent):
            self._absent.add(news)
            self._news.set()
        else:
            raise FedledgerError(news.message)

    async def watch(self) -> None:
        follower = self._follower
        while True:
            ledger = follower.ledger
            while ledger.attempts and len(self._boundaries) <= len(ledger.settled):
                self._boundaries.append(time.monotonic())
            last = ledger.settled[-1].attempt if ledger.settled else 0
            if ledger.attempt - last > MAX_VOID_ATTEMPTS:
                raise FedledgerError(
                    f"round {ledger.round.number} was void {MAX_VOID_ATTEMPTS} times; "
                    "are its deadlines too short, or too few peers honest?"
                )
            self._progress.waiting(ledger)
            self._news.set()
            await at_most(0.5, follower.next_change())

    async def skip_idle_time(self) -> None:
        """Move the chain's clock past a deadline at which only absent peers are awaited."""
        follower, skipped = self._follower, None
        while await self._news.wait():
            self._news.clear()
            ledger = follower.ledger
            stage = (ledger.attempt, ledger.phase)
            gone = {one.address for one in self._absent if one[1:] in (stage, (None, None))}
            if ledger.due and {*ledger.addresses(ledger.due)} <= gone and stage != skipped:
                skipped = stage
                await follower.rpc(
                    "evm_increaseTime", max(int(ledger.deadline - follower.now()), 0) + 3
                )
                await follower.rpc("evm_mine")

    async def measure(self, vault: Vault, network: Network, test: list[Samples]) -> None:
        """Returns when the federation has ended and every round is measured."""
        follower, objective = self._follower, Objective(network)

        def evaluate(tensors: Tensors) -> tuple[float | None, float | None]:
            network.write(tensors)
            with network.task.running("evaluation"):
                return objective.evaluate(test, vault.charter.settings.eval_batch_size)

        while True:
            ledger = follower.ledger
            if len(self.results) == len(ledger.settled):
                if ledger.phase is Phase.ENDED:
                    return
                await follower.next_change()
                continue
            round_ = ledger.settled[len(self.results)]
            record = ledger.models[round_.number]
            model = await vault.read_model(vault.stored, record)
            loss, metric = await asyncio.to_thread(evaluate, model.tensors)
            result = RoundResult(
                round=round_.number,
                accuracy=metric,
                loss=loss,
                seconds=round(
                    self._boundaries[round_.number] - self._boundaries[round_.number - 1], 3
                ),
                simulated_seconds=round(simulated_seconds(ledger, round_, self._paces), 3),
                gas=await self._gas(round_),
                updates=len(round_.manifests),
                accepted=len(round_.accepted),
                appealed=round_.appeal_of is not None,
                model=str(record.cid),
            )
            self.results.append(result)
            self._seen.rounds.append(Measure(**dict(result)))
            self._seen.traffic = flows_of(self._traffic.items())
            self._seen.save(self._home)
            self._progress.settled(result)

    async def _gas(self, round_: Round) -> int:
        ledger = self._follower.ledger
        opened = (
            ledger.settled[round_.number - 2].closed if round_.number > 1 else None
        ) or ledger.attempts[0].opened
        closed = round_.closed or opened
        total = 0
        for block in range(opened.block, closed.block + 1):
            receipts = await self._follower.rpc("eth_getBlockReceipts", hex(block))
            total += sum(
                int(receipt["gasUsed"], 16)
                for position, receipt in enumerate(receipts)
                if (receipt["to"] or "").lower() == ledger.address.lower()
                and (opened.block, opened.position)
                < (block, position)
                <= (closed.block, closed.position)
            )
        return total
