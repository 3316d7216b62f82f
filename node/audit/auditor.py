"""A whole audit, from a chain's node or from an archive."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from node.api.views import provenance_of
from node.audit.arithmetic import check_balances, check_rounds, check_slates
from node.audit.blobs import BlobAudit
from node.audit.report import Report
from node.chain.follower import Follower
from node.chain.ledger import Ledger
from node.charter import Charter, contract_rules
from node.choices import is_own
from node.learning.task import Task, built_in_task
from node.modelfile import model_digest
from node.vault import Vault
from p2p.errors import BlockAlteredError, BlockMissingError, MalformedError
from p2p.store import BlockStore

if TYPE_CHECKING:
    from node.audit.scores import ScoreAudit


class Brief(NamedTuple):
    """What the auditor brings."""

    key: bytes | None = None
    model: Path | None = None
    task: Path | None = None
    """A folder whose code the auditor is willing to run."""
    data: Path | None = None
    scores: bool = True


async def audit(follower: Follower, store: BlockStore, brief: Brief) -> Report:
    ledger = follower.ledger
    report = Report(
        chain_id=ledger.chain_id,
        contract=ledger.address,
        head_block=follower.block,
        head_hash=follower.block_hash,
    )
    if not await follower.is_genuine():
        report.add("discrepancy", "the contract was not deployed from fedledger's code")
    await check_balances(follower, report)
    await check_record(ledger, await follower.token.read("decimals"), store, brief, report)
    return report


async def check_record(
    ledger: Ledger, decimals: int, store: BlockStore, brief: Brief, report: Report
) -> Charter | None:
    """All that follows from the events and the blobs. Returns the charter, if it can be read."""
    check_rounds(ledger, report)
    report.findings.sort(key=lambda finding: finding.round is None)
    try:
        vault = Vault(store.get(ledger.charter), brief.key, store)
    except (BlockMissingError, BlockAlteredError) as error:
        report.add_unreadable("the charter", error, 0, ledger.charter)
        return None
    settings = vault.charter.settings
    terms = (contract_rules(settings, decimals), settings.pay == "weight", settings.trainers)
    if (*terms, settings.steered) != (
        ledger.rules,
        ledger.pays_by_weight,
        ledger.trainers,
        ledger.steered,
    ):
        report.add("discrepancy", "the contract's rules are not the charter's")
    if brief.model is not None:
        _identify(brief.model, vault.charter, ledger, report)
    own = ["aggregator"] * (is_own(settings.aggregator) and brief.key is not None)
    own += ["selector"] * is_own(settings.selector)
    if own and brief.task is not None:
        vault.charter.check_task(brief.task)
        vault.task = Task(brief.task)
    for kind in () if vault.task else own:
        report.add("unchecked", f"the {kind} is the task's own code; read it, and give --task")
    if settings.steered and (vault.task or "selector" not in own):
        check_slates(ledger, settings, vault.task, report)
    scores = _score_audit(ledger, vault.charter, brief, report)
    with scores.running() if scores else nullcontext():
        await BlobAudit(ledger, vault, report, scores).run()
    if brief.key is None:
        report.not_proved.append("that each model is its round's aggregate: that needs the key")
    return vault.charter


def _score_audit(
    ledger: Ledger, charter: Charter, brief: Brief, report: Report
) -> ScoreAudit | None:
    """Only a built-in task runs without being named: its code is fedledger's own."""
    folder = brief.task or built_in_task(charter.files)
    if brief.key is None:
        report.scores_not_proved("that needs the key")
    elif not brief.scores:
        report.scores_not_proved("this audit skipped them")
    elif folder is None:
        report.scores_not_proved("that runs the task's code, so read it and give it as --task")
    else:
        from node.audit.scores import ScoreAudit

        return ScoreAudit.prepare(ledger, charter, folder, brief, report)
    return None


def _identify(path: Path, charter: Charter, ledger: Ledger, report: Report) -> None:
    try:
        digest = model_digest(path, charter)
        record = next((record for record in ledger.models if record.digest == digest), None)
        if record is None:
            raise MalformedError(
                f"none of rounds 0 to {len(ledger.settled)} attested its digest, {digest.hex()}"
            )
        report.model = provenance_of(ledger, record)
    except MalformedError as error:
        report.add("discrepancy", f"{path} is not a model of this federation: {error}")
