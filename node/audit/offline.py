"""An audit of an archive, which needs no member and no chain node."""

from pathlib import Path

from node.archive.reader import Archive, BrokenChainError
from node.audit.auditor import check_record
from node.audit.options import AuditOptions
from node.audit.predecessors import follow_predecessors
from node.audit.report import CONFIRM_HEAD, Report
from node.chain.client import Client
from node.learning.tasks.loader import file_hash
from node.storage.charter import Charter


async def audit_archive(path: Path, options: AuditOptions, rpc: str | None) -> Report:
    with Archive.open(path) as archive:
        index = archive.index
        report = Report(**index.model_dump())
        if rpc is not None:
            await _confirm_head(rpc, report)
        try:
            ledger = archive.ledger()
        except BrokenChainError as error:
            report.add("discrepancy", str(error), error.round)
            return report
        await follow_predecessors(ledger, None, report)
        report.checked["headers"] = index.head_block - index.first_block + 1
        try:
            charter = await check_record(ledger, index.decimals, archive.store, options, report)
        except (LookupError, ArithmeticError) as error:
            # No contract emits such events, but forged headers can vouch for any.
            report.add("discrepancy", f"the events contradict each other ({error!r})")
            return report
        if charter is not None:
            _check_task(archive, charter, report)
    report.not_proved.append("that the contract held what it owed, or anything after this block")
    return report


async def _confirm_head(url: str, report: Report) -> None:
    async with Client(url) as client:
        block = await client.request("eth_getBlockByNumber", hex(report.head_block), False)
    if client.chain_id != report.chain_id:
        report.add(
            "unchecked", f"{client.name} serves chain {client.chain_id}, not {report.chain_id}"
        )
    elif block is None:
        report.add("unchecked", f"{client.name} has no block {report.head_block}")
    elif block["hash"] != report.head_hash:
        message = (
            f"block {report.head_block} is {block['hash']} at {client.name}, not the archive's"
        )
        report.add("discrepancy", message)
    else:
        report.head_confirmed_by = client.name
        report.not_proved.remove(CONFIRM_HEAD)


def _check_task(archive: Archive, charter: Charter, report: Report) -> None:
    for name, expected in charter.files.items():
        if (pieces := archive.task_file(name)) is None:
            report.add("unchecked", f"the archive lacks the task's file {name!r}")
        elif file_hash(name, pieces) != expected:
            report.add("discrepancy", f"the task's file {name!r} is not the charter's")
        else:
            report.checked["task files"] += 1
