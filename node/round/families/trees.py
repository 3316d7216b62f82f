"""Gradient-boosted trees: the trainers grow them together, and each one's update is its part of
the new leaves. docs/trees.md explains the rules."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from blake3 import blake3

from incentives.scores import findings_of
from incentives.settlement import settle
from node.chain.records import ModelRecord, Round
from node.config.amending import amended
from node.learning.model.codec import Model, State, check_finite, encode_update
from node.learning.model.schema import Array, Readable
from node.learning.trees.ensemble import Ensemble
from node.learning.trees.growth import Grown, Growth, grow, regrow
from node.learning.trees.losses import MAX_RESIDUAL
from node.learning.trees.site import Rows, Site, scoring_gradient
from node.learning.trees.splits import MAX_STEP
from node.round.families.interface import Trained, Turn
from node.secure.messages import JointRecord
from node.secure.sections import Section, norm_of
from node.secure.tally import Result
from node.secure.terms import Clipping, Terms
from node.storage.charter import Charter
from p2p.errors import MalformedError

if TYPE_CHECKING:
    from node.learning.training.learner import Learner

REACH = 128.0
"""All that inner products have room for. The leaves are known from the histograms too, so clipping
an update would give it away."""
AGREEMENT = 0.02
"""By how much of their length the scored leaves may differ from those of the histograms."""
ROUNDING = 1e-3
"""And by how much of an update's length, since updates travel as 16-bit levels."""


@dataclass
class BoostedTrees:
    charter: Charter
    site_type: type[Site] = Site
    _known: tuple[Ensemble, Array] | None = None

    async def train(self, turn: Turn) -> Trained:
        base, sums = Ensemble.read(turn.base.tensors), turn.together
        rows = await turn.compute(lambda: Rows.of(turn.learner.local_data.train))
        await sums.assemble(blake3(b"".join(one.tobytes() for one in rows)).digest())
        site = self.site_type(base, rows, sums.share, self.charter.settings.subsample, turn.seed)
        growth, site.known = self._growth(turn.round, base), self._known

        def answer(total: bytes | None) -> Array | Grown:
            try:
                question = growth.send(np.frombuffer(total, "<i8")) if total else next(growth)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            return site.answer(question)

        found = await turn.compute(partial(answer, None))
        self._known = site.known
        while not isinstance(found, Grown):
            found = await turn.compute(partial(answer, await sums.add(found)))
        change = _among_all(base, await turn.compute(partial(site.change, found)))
        zeros = {**turn.base.tensors, "leaves": np.zeros_like(change)}
        update = encode_update(self.charter.model, zeros, zeros | {"leaves": change})
        return Trained(update, sums.record)

    def evaluate(self, learner: Learner, round_: Round, base: Model, own: Trained) -> Readable:
        ensemble, holdout = Ensemble.read(base.tensors), Rows.of(learner.local_data.holdout)
        grown = self._regrown(round_, ensemble, own.record)
        return _among_all(ensemble, scoring_gradient(ensemble, grown, holdout)).ravel()

    def clipping(self, base: Model) -> Clipping:
        return Clipping(math.inf, REACH)

    def combine(self, round_: Round, base: State, result: Result, terms: Terms) -> State:
        """Nothing checks the histograms. So the trees count only if the updates, for which their
        authors are scored, add up to the same leaves."""
        if _shuts_someone_out(round_, result):
            return base
        ensemble = Ensemble.read(base.model.tensors)
        with suppress(MalformedError):
            grown = self._regrown(round_, ensemble, result.record)
            leaves = _among_all(ensemble, grown.trees.leaves).ravel()
            error = norm_of(result.update.flat[:] * np.float32(result.coverage) - leaves)
            if error <= AGREEMENT * norm_of(leaves) + ROUNDING * terms.radii[Section.CHANGE]:
                tensors = ensemble.extended(grown.intercepts, grown.trees).tensors
                return base._replace(model=replace(base.model, tensors=tensors))
        return base

    def verify(self, record: ModelRecord, before: Model, after: Model) -> None:
        check_finite(after.tensors, before.tensors)
        old, count = Ensemble.read(before.tensors), int(after.tensors["steps"][0])
        if not 0 <= count - old.steps <= min(self.charter.settings.trees, old.free):
            raise MalformedError(f"the model has {count - old.steps} more trees")
        new = Ensemble.read({**after.tensors, "columns": before.tensors["columns"]})
        added = new.room.at(slice(old.steps, count))
        due = old.extended(old.intercepts if old.steps else new.intercepts, added).tensors
        if not all(np.array_equal(one, after.tensors[name]) for name, one in due.items()):
            raise MalformedError("the model's earlier trees have changed")
        if (
            np.abs(added.leaves).max(initial=0) > MAX_STEP
            or np.abs(new.intercepts).max() > MAX_RESIDUAL
        ):
            raise MalformedError("a new leaf or an intercept is beyond its bound")

    def _growth(self, round_: Round, base: Ensemble) -> Growth:
        rounds, *_, changes = round_.amendable
        return grow(base, amended(self.charter.settings, changes, rounds), round_.number)

    def _regrown(self, round_: Round, base: Ensemble, record: JointRecord | None) -> Grown:
        return regrow(self._growth(round_, base), record.sums if record else [])


def _shuts_someone_out(round_: Round, result: Result) -> bool:
    """Trees stay in the model for good, so those that such a member helped to grow do not enter."""
    marks, standings = [*map(result.marks.get, round_.authors)], round_.updates.standings
    findings = dict(zip(round_.authors, findings_of([marks], len(marks), 1), strict=True))
    payouts = (one.payout for one in settle(findings, standings, 0, round_.by_weight))
    return not round_.by_weight and any(one.accepted and not one.reputation for one in payouts)


def _among_all(base: Ensemble, new: Array) -> Array:
    """Numbers for the new leaves, with 0 for all others."""
    whole = np.zeros_like(base.room.leaves)
    whole[base.steps : base.steps + len(new)] = new
    return whole
