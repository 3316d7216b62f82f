"""The federation's own learning curve, which secure rounds record on the chain under its key."""

from collections.abc import Sequence
from contextlib import suppress

from pydantic import BaseModel

from node.chain.ledger import Ledger
from node.secure.totals import NO_EVALUATION, Evaluation, masked_word
from node.storage.keyring import KeyMissingError, Keyring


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
    found, keyring = {}, Keyring(key)
    settled = ledger.settled
    for round_ in settled if rounds is None else (settled[n] for n in rounds if n < len(settled)):
        outcome, number = round_.outcome, round_.base.round
        word = NO_EVALUATION
        with suppress(KeyMissingError):
            own = keyring.key(round_.amendable.rotations)
            word = masked_word(own, outcome.model, outcome.evaluation) if outcome else word
        if one := Evaluation.decode(word):
            found[number] = EvaluationView(round=number, **one._asdict())
    return [found[number] for number in sorted(found)]
