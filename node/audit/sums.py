"""The checks on secure rounds. They open no update, since nobody has one to open."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

from incentives.scores import Median, Refusal, Score
from node.audit.report import Report
from node.chain.ledger import Ledger
from node.chain.records import Round
from node.learning.model.codec import State
from node.round.outcome import state_after_sum
from node.secure.messages import Cause, SumFailedError
from node.secure.tally import Gradient, Tally
from node.secure.terms import sum_name, terms_of
from node.secure.transcript import Transcript
from node.storage.blob_store import BlobStore
from p2p.cid import Cid
from p2p.errors import MalformedError

_OFFENCES = {
    Refusal.TOO_LONG: "dealt shares of an update far beyond the radius",
    Refusal.FALSE_DISPUTE: "disputed a score that was right",
}


async def check_sum(
    ledger: Ledger,
    round_: Round,
    blobs: BlobStore,
    base: State,
    evidence: Sequence[Cid],
    report: Report,
    gradient: Gradient | None,
) -> State | None:
    """Follows a settled round's statements as its validators did. Returns the state that they
    lead to, if that is the round's. Raises if the probes do not fit `gradient`."""
    terms = terms_of(ledger, round_, blobs.schema, base.model.ceiling)
    transcript = Transcript(ledger, round_, terms, blobs)
    with suppress(MalformedError):  # With no statements, the first step fails.
        for record in evidence[:1]:
            await transcript.read_record(record.digest)
    tally = Tally(transcript, base.model, gradient, _at_once)
    try:
        update, proof = await tally.run()
    except SumFailedError as failure:
        if failure.cause is Cause.FALSE_PROBE and gradient:
            raise
        report.add("discrepancy", f"it settled although {_blame(ledger, failure)}", round_.number)
        return None
    found = {a: Score(*f[:2]) if isinstance(f, Median) else f for a, f in round_.findings.items()}
    if found != {author: tally.marks.get(author) for author in found}:
        report.add("discrepancy", "the scores are not those that were opened", round_.number)
    state = state_after_sum(round_, blobs.charter, base, update, terms)
    digests = [*(record.digest for record in evidence[:1]), *proof]
    honest = blobs.seal_model(round_.number, round_.base, state, keep=False, evidence=digests)
    if honest != round_.model:
        message = f"the model is not the sum of the validators' parts, which gives {honest.cid}"
        report.add("discrepancy", message, round_.number, round_.model and round_.model.cid)
        return None
    report.checked["aggregates"] += 1
    return state


def note_incidents(ledger: Ledger, report: Report) -> None:
    """What the chain says went wrong on the way. None of it puts a model or a payout in doubt."""
    names: dict[int, set[str]] = {}
    for round_ in ledger.attempts:
        where = f"round {round_.number}, attempt {round_.attempt}"
        votes = Counter(digest for _, digest in round_.attestations.values())
        for digest, count in votes.most_common(1) if round_.void else ():
            failure = SumFailedError.decode(digest)
            if failure and 2 * count > len(round_.committee):
                report.incidents.append(f"{where}: validators found that {_blame(ledger, failure)}")
        for author, finding in round_.findings.items() if not round_.superseded else ():
            if isinstance(finding, Refusal) and finding in _OFFENCES:
                address = ledger.members[author].address
                report.incidents.append(f"{where}: {address} {_OFFENCES[finding]}")
        names.setdefault(round_.number, set()).add(sum_name(round_))
    for number in (number for number, own in names.items() if len(own) > 1):
        report.incidents.append(
            f"round {number} was trained more than once. If a sum was revealed before, validators "
            "can estimate the update of a member who was in only one of the sums"
        )


def _blame(ledger: Ledger, failure: SumFailedError) -> str:
    is_member = failure.holder is not None and failure.holder < len(ledger.members)
    return f"{ledger.members[failure.holder or 0].address} " * is_member + str(failure)


async def _at_once[T](job: Callable[[], T]) -> T:
    return job()
