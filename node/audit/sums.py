"""The checks on secure rounds. They open no update, since nobody has one to open."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from incentives.scores import Median, Refusal, Score
from node.audit.report import Report
from node.chain.ledger import Ledger
from node.chain.records import Round
from node.learning.model.codec import State
from node.round.families import family_of
from node.secure.messages import Cause, SumFailedError
from node.secure.screens import Inspect
from node.secure.tally import Tally
from node.secure.terms import terms_of
from node.secure.totals import masked_word
from node.secure.transcript import Transcript
from node.storage.blob_store import BlobStore
from node.views.penalties import words_for_cause
from p2p.cid import Cid
from p2p.errors import MalformedError

_OFFENCES = {
    Refusal.TOO_LONG: "dealt shares of an update beyond the radius",
    Refusal.UNUSABLE: "dealt unusable shares",
    Refusal.FALSE_DISPUTE: "disputed a score that was right",
}


async def check_sum(
    ledger: Ledger,
    round_: Round,
    blobs: BlobStore,
    base: State,
    evidence: Sequence[Cid],
    report: Report,
    inspect: Inspect | None,
) -> State | None:
    """Follows a settled round's statements as its validators did. Returns the state that they
    lead to, if that is the round's. Raises if the probes are not those that `inspect` gives."""
    family = family_of(blobs.charter)
    terms = terms_of(ledger, round_, blobs.schema, family.clipping(base.model))
    transcript = Transcript(ledger, round_, terms, blobs)
    with suppress(MalformedError):  # With no statements, the first step fails.
        for record in evidence[:1]:
            await transcript.read_record(record.digest)
    tally = Tally(transcript, base.model, inspect, _at_once)
    try:
        result = await tally.run()
    except SumFailedError as failure:
        if failure.cause is Cause.FALSE_PROBE and inspect:
            raise
        who = "" if failure.holder is None else f"{ledger.named(failure.holder)} "
        report.add("discrepancy", f"it settled although {who}{failure}", round_.number)
        return None
    found = {a: Score(*f[:2]) if isinstance(f, Median) else f for a, f in round_.findings.items()}
    if found != {author: tally.marks.get(author) for author in found}:
        report.add("discrepancy", "the scores are not those that were opened", round_.number)
    state = family.combine(round_, base, result, terms)
    digests = [*(record.digest for record in evidence[:1]), *result.evidence]
    honest = blobs.seal_model(round_, state, keep=False, evidence=digests)
    if honest != round_.model:
        message = f"the model is not the sum of the validators' parts, which gives {honest.cid}"
        report.add("discrepancy", message, round_.number, round_.model and round_.model.cid)
        return None
    evaluation = masked_word(blobs.key_in(round_), honest.cid.digest, result.totals.evaluation())
    if round_.outcome and round_.outcome.evaluation != evaluation:
        report.add("discrepancy", "the evaluation is not the one that was summed", round_.number)
    report.checked["aggregates"] += 1
    if result.record and state is base:
        report.incidents.append(
            f"round {round_.number}: its trees were left out, since a member's histograms did not "
            "fit its update, or its update cost it all of its reputation"
        )
    report.patterns_removed_in += [round_.number] * bool(result.patterns)
    return state


def note_incidents(ledger: Ledger, report: Report) -> None:
    """What the chain says went wrong on the way. None of it puts a model or a payout in doubt."""
    lines: list[str] = []
    for round_ in ledger.attempts:
        deeds = [(member, _lapse(round_.blamed.get(member))) for member in round_.lapsed]
        if not round_.superseded:
            found = round_.findings.items()
            deeds += [
                (a, _OFFENCES[f]) for a, f in found if isinstance(f, Refusal) and f in _OFFENCES
            ]
        lines += (f"round {round_.number}: {ledger.named(m)} {did}" for m, did in deeds)
        if round_.model and round_.voids > 1:
            lines.append(
                f"round {round_.number} was trained more than once. If a sum was revealed before, "
                "its validators can estimate the update of a member who was in only one of the sums"
            )
    # Honest data lose a pattern now and then.
    if 2 * (count := len(report.patterns_removed_in)) > max(len(ledger.settled), 5):
        lines.append(
            f"in {count} of {len(ledger.settled)} rounds the sum answered to inputs that the "
            "shared set hardly shows, and that part was left out. A backdoor does this, and so can "
            "honest data with few classes"
        )
    report.incidents += list(dict.fromkeys(lines))


def _lapse(cause: int | None) -> str:
    if cause is None:
        return "was a validator, and missed a deadline"
    return words_for_cause(cause)


async def _at_once[T](job: Callable[[], T]) -> T:
    return job()
