"""Audits, from Python."""

from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

from fedledger.blocking import wait_for
from node.audit.options import AuditOptions
from node.audit.report import Report
from node.errors import ConfigError
from node.learning.tasks.loader import find_task
from node.storage.keyring import SECRET_BYTES
from p2p.manifest import KEY_BYTES

Place = str | Path | None


def audit_archive(
    archive: str | Path,
    model: Place = None,
    *,
    key: bytes | Place = None,
    rpc: str | None = None,
    task: Place = None,
    data: Place = None,
    scores: bool = True,
    report: Place = None,
) -> Report:
    """`key` is the federation's, or its file. With `rpc`, that node confirms the head hash."""
    from node.audit import offline

    if isinstance(key, str | Path):
        key = read_federation_key(key)

    async def run(options: AuditOptions) -> Report:
        return await offline.audit_archive(Path(archive), options, rpc)

    return run_audit(run, key, model, task, data, scores, report)


def read_federation_key(path: str | Path) -> bytes:
    size = Path(path).stat().st_size
    key = Path(path).read_bytes() if KEY_BYTES <= size < 1 << 20 else b""
    if not key or size % SECRET_BYTES or key.isascii():
        raise ConfigError(f"{path} is not a federation.key; for a keystore, give --invite too")
    return key


def run_audit(
    run: Callable[[AuditOptions], Coroutine[Any, Any, Report]],
    key: bytes | None,
    model: Place,
    task: Place,
    data: Place,
    scores: bool,
    page: Place,
) -> Report:
    from node.audit.page import check_page_path, write_page

    if page is not None:
        check_page_path(Path(page))
    folder = None if task is None else find_task(task)
    report = wait_for(run(AuditOptions(key, _path(model), folder, _path(data), scores)))
    if page is not None:
        write_page(report, Path(page))
    return report


def _path(place: Place) -> Path | None:
    return None if place is None else Path(place)
