"""A whole audit, from a chain's node or from an archive."""

from contextlib import nullcontext, suppress
from hashlib import file_digest
from pathlib import Path
from typing import TYPE_CHECKING

from node.audit.arithmetic import check_balances, check_rounds, check_selections
from node.audit.blobs import BlobAudit
from node.audit.card import card_of
from node.audit.options import AuditOptions
from node.audit.predecessors import follow_predecessors
from node.audit.report import AuditedFile, Report
from node.audit.sums import note_incidents
from node.chain.indexer import Indexer
from node.chain.ledger import Ledger
from node.chain.records import ModelRecord
from node.config.choices import is_own
from node.export.model_file import model_digest
from node.learning.tasks.loader import Task, built_in_task
from node.storage.blob_store import BlobStore
from node.storage.charter import Charter, contract_rules
from node.views import proposals, provenance_of
from p2p.errors import BlockAlteredError, BlockMissingError, MalformedError
from p2p.store import BlockStore

if TYPE_CHECKING:
    from node.audit.scores import ScoreAudit


async def audit(indexer: Indexer, store: BlockStore, options: AuditOptions) -> Report:
    ledger = indexer.ledger
    report = Report(
        chain_id=ledger.chain_id,
        contract=ledger.address,
        head_block=indexer.block,
        head_hash=f"0x{indexer.block_hash.hex()}",
    )
    if not await indexer.is_genuine():
        report.add("discrepancy", "the contract was not deployed from fedledger's code")
    await check_balances(indexer, report)
    await follow_predecessors(ledger, indexer.client, report)
    await check_record(ledger, await indexer.decimals(), store, options, report)
    return report


async def check_record(
    ledger: Ledger, decimals: int, store: BlockStore, options: AuditOptions, report: Report
) -> Charter | None:
    """All that follows from the events and the blobs. Returns the charter, if it can be read."""
    check_rounds(ledger, report)
    report.amendments = [one for one in proposals(ledger, 0) if one.status == "enacted"]
    try:
        blobs = BlobStore(store.get(ledger.charter), options.key, store)
    except (BlockMissingError, BlockAlteredError) as error:
        report.add_unreadable("the charter", error, 0, ledger.charter)
        return None
    settings = blobs.charter.settings
    first_rounds = ledger.created.fields["rules"]["rounds"]
    if contract_rules(settings, decimals) != ledger.rules | {"rounds": first_rounds}:
        report.add("discrepancy", "the contract's rules are not the charter's")
    record = _identify(options.model, blobs.charter, ledger, report) if options.model else None
    report.card = card_of(ledger, blobs.charter, record or ledger.model, decimals, options.key)
    own = ["aggregator"] * (is_own(settings.aggregator) and options.key is not None)
    own += ["selector"] * is_own(settings.selector)
    task = None
    if own and options.task is not None:
        blobs.charter.check_task(options.task)
        task = Task(options.task)
    for kind in () if task else own:
        report.add("unchecked", f"the {kind} is the task's own code; read it, and give --task")
    if settings.uses_selector and (task or "selector" not in own):
        check_selections(ledger, settings, task, report)
    scores = _score_audit(ledger, blobs.charter, options, report)
    with scores.running() if scores else nullcontext():
        await BlobAudit(ledger, blobs, task, report, scores).run()
    if ledger.is_secure:
        note_incidents(ledger, report)
    if options.key is None:
        report.skipped.insert(0, "the aggregates")
        report.not_proved.append("that each model is its round's aggregate: that needs the key")
    return blobs.charter


def _score_audit(
    ledger: Ledger, charter: Charter, options: AuditOptions, report: Report
) -> ScoreAudit | None:
    """Only a built-in task runs without being named: its code is fedledger's own."""
    folder = options.task or built_in_task(charter.files)
    if options.key is None:
        report.scores_not_proved("that needs the key")
    elif not options.scores:
        report.scores_not_proved("this audit skipped them")
    elif folder is None:
        report.scores_not_proved("that runs the task's code, so read it and give it as --task")
    else:
        from node.audit.scores import ScoreAudit

        return ScoreAudit.prepare(ledger, charter, folder, options, report)
    return None


def _identify(path: Path, charter: Charter, ledger: Ledger, report: Report) -> ModelRecord | None:
    record = None
    with suppress(OSError), path.open("rb") as file:  # Reading it below says what is wrong.
        report.file = AuditedFile(name=path.name, sha256=file_digest(file, "sha256").hexdigest())
    try:
        digest = model_digest(path, charter)
        record = next((record for record in ledger.models if record.digest == digest), None)
        if record is None:
            raise MalformedError(
                f"none of rounds 0 to {len(ledger.settled)} attested its digest, {digest.hex()}"
            )
        report.model = provenance_of(ledger, record)
    except MalformedError as error:
        report.add("discrepancy", f"{path.name} is not a model of this federation: {error}")
    return record
