"""The federation's own learning curve, which secure rounds record on the chain under its key."""

from collections.abc import Sequence

from pydantic import BaseModel

from node.chain.ledger import Ledger
from node.secure.totals import NO_EVALUATION, Evaluation, masked_word


class EvaluationView(BaseModel):
    """One model on the hold-outs of all who trained in the round after it."""

    round: int
    """That made the model; 0 for the first."""
    members: int
    samples: int
    loss: float | None
    metrics: dict[str, float | None]
    """The main one comes first."""


def evaluations(
    ledger: Ledger, key: bytes, rounds: Sequence[int] | None = None
) -> list[EvaluationView]:
    """Of the models of those `rounds`, or of all."""
    found = {}
    settled = ledger.settled
    for round_ in settled if rounds is None else (settled[n] for n in rounds if n < len(settled)):
        outcome, number = round_.outcome, round_.base.round
        word = masked_word(key, outcome.model, outcome.evaluation) if outcome else NO_EVALUATION
        if one := Evaluation.decode(word):
            found[number] = EvaluationView(round=number, **one._asdict())
    return [found[number] for number in sorted(found)]
