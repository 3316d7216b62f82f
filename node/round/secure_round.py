"""What a member does differently in a round with secure aggregation."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import msgspec
import numpy as np

from incentives.scores import encode_findings, encode_scores
from node.chain.messages import Outcome
from node.chain.records import ModelRecord, Round, Selection
from node.learning.model.codec import Model, decode_update
from node.learning.model.schema import Streamed, pieces_of
from node.learning.training.learner import Learner
from node.round.board import Board, Means
from node.round.dealer import Dealer
from node.round.families.interface import ModelFamily, Trained
from node.round.holder import Holder
from node.round.inspection import inspect
from node.round.outcome import outcome_of
from node.round.own_totals import own_totals
from node.secure.messages import SumFailedError
from node.secure.sections import Summand
from node.secure.terms import sum_name, terms_of
from node.secure.totals import NO_EVALUATION, Shape, Totals, masked_word
from node.secure.transcript import NOTHING
from node.storage.journal import Journal
from node.system.concurrency import Compute
from p2p.cid import DAG_CBOR, Cid

log = logging.getLogger(__name__)

_Saved = tuple[list[int], Shape, list[float], bytes]


class Conclusion(NamedTuple):
    model: bytes = NOTHING
    """Its CID, unless the sum failed."""
    digest: bytes = NOTHING
    """Or the cause of the failure."""
    blamed: int = 0
    """A bit for each place in the committee."""
    evaluation: bytes = NO_EVALUATION


class SecureRound:
    def __init__(
        self, means: Means, journal: Journal, compute: Compute, family: ModelFamily
    ) -> None:
        self._family = family
        self.means, self._journal, self._compute = means, journal, compute
        self._board: Board | None = None
        self._summands: dict[str, Summand] = {}
        """The last one, unless it is too large to keep."""

    def close(self, unless: Round | None = None) -> None:
        """Stops repeating this member's statements."""
        if self._board and self._board.round is not unless:
            self._board.close()
            self._board = None

    def summand(self, round_: Round) -> Summand | None:
        if own := self._summands.get(sum_name(round_)):
            return own
        if (saved := self._journal.load_long("summand", sum_name(round_))) is None:
            return None
        head, body = saved
        sizes, shape, totals, record = msgspec.msgpack.decode(head, type=_Saved)
        places = zip(accumulate(sizes), sizes, strict=True)
        sections = [Streamed(body, 4 * (end - size), np.dtype("f4"), size) for end, size in places]
        return Summand([*sections], Totals(shape, np.array(totals)), record)

    def save_summand(
        self, round_: Round, base: Model, learner: Learner, trained: Trained
    ) -> Summand:
        """Saves this member's update, with what else it puts into the sum."""
        schema = self.means.blobs.schema
        update = decode_update(schema, base.tensors, trained.update, learner.layout)
        totals = own_totals(learner, base, round_.number)
        gradient = self._family.evaluate(learner, round_, base, trained)
        record = msgspec.msgpack.encode(trained.record) if trained.record else b""
        own = replace(Summand.of(schema, base.tensors, update, gradient, totals), record=record)
        head = ([one.size for one in own.sections], totals.shape, totals.values.tolist(), record)
        body = (piece.data for section in own.sections for piece in pieces_of(section))
        self._journal.save_long("summand", sum_name(round_), msgspec.msgpack.encode(head), body)
        self._summands = {} if self.means.blobs.is_large else {sum_name(round_): own}
        return own

    async def deal(self, round_: Round, dealer_type: type[Dealer]) -> None:
        board = await self._board_for(round_)
        if board.me in board.terms.shares and (own := self.summand(round_)):
            await dealer_type(board, own, self._compute).run()

    async def score(self, round_: Round, learner: Learner, holder_type: type[Holder]) -> None:
        """Saves this validator's sheet, and the model or the failure that it will attest."""
        blobs, fetcher = self.means.blobs, self.means.fetcher
        base, board = await fetcher.state(round_.base), await self._board_for(round_)
        on_shared_set = partial(inspect, learner, base, round_.number)
        tally = holder_type(board, base.model, on_shared_set, self._compute, self._journal)
        try:
            result = await tally.run()
        except SumFailedError as failure:
            members = board.ledger.members
            name = "" if failure.holder is None else f"{members[failure.holder].name!r} "
            log.warning("round %d: the sum failed: %s%s", round_.number, name, failure)
            blamed = sum(1 << n for n, one in enumerate(round_.committee) if one == failure.holder)
            conclusion = Conclusion(NOTHING, failure.cause.to_bytes(32), blamed)
        else:

            def combine() -> Conclusion:
                state = self._family.combine(round_, base, result, board.terms)
                digests = [board.write_record(tally.record), *result.evidence]
                record = blobs.seal_model(round_, state, evidence=digests)
                fetcher.foresee(record, state.model)
                log.info("round %d: the model is %s", round_.number, record.cid)
                evaluation = masked_word(
                    blobs.key_in(round_), record.cid.digest, result.totals.evaluation()
                )
                return Conclusion(record.cid.digest, record.digest, evaluation=evaluation)

            conclusion = await self._compute(combine)
        self._journal.save("conclusion", _attempt_name(round_), msgspec.msgpack.encode(conclusion))
        self._journal.save_scores(round_, encode_scores([*map(tally.marks.get, round_.authors)]))

    def conclude(self, round_: Round, select: Callable[[Round], Selection]) -> Outcome | None:
        """None if the others have scores, but this validator has no model."""
        saved = self._journal.load("conclusion", _attempt_name(round_))
        own = msgspec.msgpack.decode(saved, type=Conclusion) if saved else Conclusion()
        model, digest, blamed, evaluation = own
        if round_.valid:
            record = ModelRecord(Cid(DAG_CBOR, model), digest, round_.number)
            outcome = outcome_of(round_, record, select, has_shared=True)
            return None if model == NOTHING else outcome._replace(evaluation=evaluation)
        cause = digest if model == NOTHING else NOTHING
        return Outcome(NOTHING, cause, encode_findings([*round_.findings.values()]), blamed)

    async def _board_for(self, round_: Round) -> Board:
        ledger, base = self.means.indexer.ledger, await self.means.fetcher.model(round_.base)
        self.close(unless=round_)
        if self._board is None:
            terms = terms_of(ledger, round_, self.means.blobs.schema, self._family.clipping(base))
            self._board = Board(round_, terms, self.means)
        return self._board


def _attempt_name(round_: Round) -> str:
    return f"{round_.attempt} {round_.updates.hash.hex()}"
