"""Watches a devnet from outside: measures each round, and skips waits for peers that are gone."""

import asyncio
import time
from collections.abc import Sequence
from typing import Protocol

from devnet.news import Absent, News, Slow, Stalled, Traffic, Waiting
from devnet.pace import Pace, simulated_seconds
from devnet.report import DevnetReport, RoundResult
from fedledger.errors import FedledgerError
from node.chain.indexer import Indexer
from node.chain.ledger import Ledger
from node.chain.records import Phase, Round
from node.learning.data.samples import Samples
from node.learning.evaluation import Evaluation, evaluate
from node.learning.model.network import Network
from node.learning.model.schema import Tensors
from node.learning.training.objective import plain_objective
from node.round.deadlines import fallback_time, last_call
from node.storage.blob_store import BlobStore
from node.storage.home import Home
from node.storage.observations import Measure, Observations, flows_of
from node.system.concurrency import at_most

MAX_VOID_ATTEMPTS = 20


class Progress(Protocol):
    def waiting(self, ledger: Ledger) -> None: ...

    def settled(self, result: RoundResult) -> None: ...

    def note(self, message: str) -> None: ...


class Observer:
    def __init__(
        self, indexer: Indexer, home: Home, progress: Progress, paces: Sequence[Pace]
    ) -> None:
        self._paces = paces
        self._indexer, self._home, self._progress = indexer, home, progress
        self._seen = Observations()
        self._traffic: dict[tuple[str, str], int] = {}
        self._boundaries: list[float] = []
        self._idle: set[Absent | Waiting] = set()
        self._stalls: dict[str, Stalled] = {}
        self._news = asyncio.Event()
        self.results: list[RoundResult] = []
        if (report := home.folder / "report.json").exists():  # The run is being extended.
            self.results = DevnetReport.model_validate_json(report.read_bytes()).rounds
            self._seen.rounds = [Measure(**dict(one)) for one in self.results]

    def hear(self, news: News) -> None:
        if isinstance(news, Traffic):
            self._traffic |= news.sent
        elif isinstance(news, Absent | Waiting):
            self._idle.add(news)
            self._news.set()
        elif isinstance(news, Slow):
            self._progress.note(news.message)
        elif isinstance(news, Stalled):
            self._stalls[news.address] = news
            self._news.set()
        else:
            raise FedledgerError(news.message)

    async def watch(self) -> None:
        indexer = self._indexer
        while True:
            ledger = indexer.ledger
            while ledger.attempts and len(self._boundaries) <= len(ledger.settled):
                self._boundaries.append(time.monotonic())
            if ledger.attempts and ledger.round.voids >= MAX_VOID_ATTEMPTS:
                raise FedledgerError(
                    f"round {ledger.round.number} was void {MAX_VOID_ATTEMPTS} times: no update "
                    "could be accepted. Are its deadlines too short, or too few peers honest? "
                    "See the run's log"
                )
            self._progress.waiting(ledger)
            self._news.set()
            await at_most(0.5, indexer.next_change())

    async def skip_idle_time(self) -> None:
        """Move the chain's clock on while all wait for peers that will not act."""
        indexer = self._indexer
        while await self._news.wait():
            self._news.clear()
            if self._next_time(indexer.ledger) > indexer.now():
                await indexer.sync()
            if (seconds := self._next_time(indexer.ledger) - indexer.now()) > 0:
                await indexer.client.request("evm_increaseTime", int(seconds) + 1)
                await indexer.client.request("evm_mine")

    def _next_time(self, ledger: Ledger) -> float:
        """Before which nothing will happen."""
        stage = ledger.stage
        self._idle = {one for one in self._idle if one.stage is None or one.stage[0] >= stage[0]}
        if ledger.complete or ledger.phase in (Phase.SETUP, Phase.ENDED):
            return 0
        idle = [one for one in self._idle if one.stage in (stage, None)]
        absent = {one.address for one in idle if isinstance(one, Absent)}
        if (due := {*ledger.addresses(ledger.due)}) <= absent:
            return ledger.deadline + 2
        if busy := due - {one.address for one in idle}:
            return self._end_of_stall(ledger, busy, absent, due - busy)
        registrar = ledger.addresses(ledger.round.committee[:1])
        if ledger.phase is Phase.SUBMIT and all(Absent(one) in self._idle for one in registrar):
            return last_call(ledger)
        return fallback_time(ledger) if due & absent else 0

    def _end_of_stall(
        self, ledger: Ledger, busy: set[str], absent: set[str], done: set[str]
    ) -> float:
        """When the first `busy` validator gives up on members who will not speak, if all wait."""
        ends = []
        for address in busy:
            news = self._stalls.get(address)
            if not (news and news.stage == ledger.stage and (stall := news.stall)):
                return 0
            if {*ledger.addresses(stall.members)} <= absent | (
                set() if stall.step.is_authors else done
            ):
                ends.append(stall.until)
            elif stall.step.is_authors:
                return 0
        return min(ends, default=0)

    async def measure(self, blobs: BlobStore, network: Network, test: list[Samples]) -> None:
        """Returns when the federation has ended and every round is measured."""
        indexer, settings = self._indexer, blobs.charter.settings

        def tested(tensors: Tensors, number: int) -> Evaluation:
            network.write(tensors)
            objective = plain_objective(network, settings, test[0], number)
            return evaluate(objective, test, settings.eval_batch_size)

        while True:
            ledger = indexer.ledger
            if len(self.results) == len(ledger.settled):
                if ledger.phase is Phase.ENDED:
                    return
                await indexer.next_change()
                continue
            round_ = ledger.settled[len(self.results)]
            record = ledger.models[round_.number]
            model = await blobs.read_model(record)
            evaluation = await asyncio.to_thread(tested, model.tensors, round_.number)
            result = RoundResult(
                round=round_.number,
                accuracy=evaluation.value,
                metric=evaluation.metric,
                **evaluation._asdict(),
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
        ledger = self._indexer.ledger
        opened = (
            ledger.settled[round_.number - 2].closed if round_.number > 1 else None
        ) or ledger.attempts[0].opened
        closed = round_.closed or opened
        total = 0
        for block in range(opened.block, closed.block + 1):
            receipts = await self._indexer.client.receipts(block)
            total += sum(
                int(receipt["gasUsed"], 16)
                for position, receipt in enumerate(receipts)
                if (receipt["to"] or "").lower() == ledger.address.lower()
                and (opened.block, opened.position)
                < (block, position)
                <= (closed.block, closed.position)
            )
        return total
