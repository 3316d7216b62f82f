"""Recomputes what each validator should have said of the shared set."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from incentives.appeal import TOLERANCE, same_validity, scores_differ
from incentives.scores import Mark, decode_marks
from node.audit.options import AuditOptions
from node.audit.report import Report
from node.chain.ledger import Ledger
from node.chain.records import VERSION, Round
from node.errors import DataError
from node.learning.data.samples import LocalData, load_shared
from node.learning.model.codec import State, Update
from node.learning.model.threads import fitting_threads
from node.learning.training.learner import Learner
from node.learning.valuation.validation import Scoring, judge
from node.legacy import settlement
from node.round.inspection import inspect
from node.secure.messages import SumFailedError
from node.secure.screens import Inspect
from node.storage.charter import Charter


class ScoreAudit:
    def __init__(self, ledger: Ledger, learner: Learner, report: Report, named: bool) -> None:
        self._ledger, self._learner, self._report, self._named = ledger, learner, report, named
        self._scoring = Scoring()
        if ledger.version < VERSION:
            self._scoring = Scoring(settlement.to_points, refuses_zero=False, least_screened=4)
        self._right = self._skipped = 0
        self._wrong: list[tuple[Round, int, str]] = []

    @classmethod
    def prepare(
        cls, ledger: Ledger, charter: Charter, folder: Path, options: AuditOptions, report: Report
    ) -> Self | None:
        network, named = charter.rebuild(folder), bool(options.task or options.data)
        try:
            shared = load_shared(network.task, options.data)
        except DataError:
            if named:
                raise
            report.scores_not_proved("the shared set cannot be read; give its path as --data")
            return None
        if shared is None:
            report.scores_not_proved("the task has no shared set", could_be=False)
            return None
        local_data = LocalData(shared, shared.take(np.arange(0)), shared)
        return cls(ledger, Learner(network, charter.settings, local_data), report, named)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Around all checks. The findings go to the report at the end."""
        with fitting_threads(self._learner.network.schema):
            yield
        self._conclude()

    def check(self, round_: Round, base: State, updates: Mapping[int, Update]) -> None:
        """A validator is held to the updates that it says it got."""
        expected: dict[tuple[int, ...], list[Mark]] = {}
        for validator, sheet in round_.sheets.items():
            pairs = zip(round_.authors, decode_marks(sheet), strict=False)
            marks = {author: mark for author, mark in pairs if mark is not None}
            if not marks.keys() <= updates.keys():
                self._skipped += 1
                continue
            if (got := tuple(marks)) not in expected:
                chosen = [updates[author] for author in got]
                expected[got] = judge(
                    self._learner,
                    base,
                    chosen,
                    self._ledger.game_weights(round_, got),
                    round_.reputations_of(got),
                    round_.number,
                    self._scoring,
                    round_.updates.are_late(got),
                )
            if fault := _fault(list(marks.values()), expected[got]):
                self._wrong.append((round_, validator, fault))
            elif marks:
                self._right += 1

    async def check_probes(
        self,
        round_: Round,
        base: State,
        follow: Callable[[Inspect | None], Awaitable[State | None]],
    ) -> State | None:
        """In a secure round, every validator has vouched for the one gradient."""
        try:
            state = await follow(partial(inspect, self._learner, base, round_.number))
        except SumFailedError:
            fault = "it approved other probes than the shared set gives"
            self._wrong += [(round_, one, fault) for one in sorted(round_.attestations)]
            return await follow(None)
        self._right += state is not None
        return state

    def _conclude(self) -> None:
        """Nobody is accused unless some validator's scores fit this shared set."""
        report = self._report
        if self._wrong and not self._right:
            cause = "no validator's scores fit this shared set; give the federation's as --data"
            report.scores_not_proved(cause)
            if self._named:
                report.add("unchecked", cause)
            return
        report.checked["gradients" if self._ledger.is_secure else "score sheets"] = self._right
        if self._skipped:
            report.scores_not_proved(f"{self._skipped} sheets score updates that are not at hand")
        liars = Counter(round_.attempt for round_, _, _ in self._wrong)
        for round_, member, fault in self._wrong:
            deed = f"{self._ledger.named(member)} misreported: {fault}"
            report.incidents.append(f"round {round_.number}: {deed}")
            if round_.model and 2 * liars[round_.attempt] >= len(round_.sheets):
                report.add("discrepancy", f"{deed}, and it was not outvoted", round_.number)
        report.misreported = sorted({*self._ledger.addresses(one for _, one, _ in self._wrong)})


def _fault(given: Sequence[Mark], expected: Sequence[Mark]) -> str | None:
    if not same_validity(given, expected):
        return "it refused other updates than the screens do"
    # Twice what makes a validator appeal: an accusation needs more room for rounding.
    if scores_differ(given, expected, 2 * TOLERANCE):
        return "its scores are not those that the shared set gives"
    return None
