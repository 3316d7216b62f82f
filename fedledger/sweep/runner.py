"""Runs a grid of devnets, keeping each report so that it can be resumed."""

import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from devnet.report import DevnetReport
from fedledger.errors import FedledgerError
from fedledger.metric_names import metric_name
from fedledger.simulation import run_devnet
from fedledger.sweep.grid import Cell, Grid
from fedledger.sweep.results import Result, write_results
from node.errors import ConfigError
from p2p.files import write_atomic


def run_sweep(
    grid: str | Path,
    dir: str | Path | None = None,
    *,
    jobs: int | None = None,
    progress: Callable[[str], None] = lambda line: None,
) -> Path:
    """Returns the folder of results. If runs fail, the others' are written before it raises."""
    path = Path(grid)
    plan, folder = Grid.read(path), Path(dir) if dir else Path("runs", path.stem)
    cells, reports = plan.cells(path.parent), folder / "reports"
    if not reports.is_dir() and folder.exists() and any(folder.iterdir()):
        raise ConfigError(f"{folder} holds something other than a sweep; name a new --dir")
    reports.mkdir(parents=True, exist_ok=True)
    runs = [
        (cell, seed, reports / f"{cell.fingerprint}-{seed}.json")
        for seed in dict.fromkeys(plan.seeds)
        for cell in cells
    ]
    failures = _run_all({one[2]: one for one in runs if not one[2].exists()}, jobs, progress)
    results = [
        Result(cell.labels, seed, DevnetReport.model_validate_json(file.read_bytes()))
        for cell, seed, file in runs
        if file.exists()
    ]
    if results:
        write_results(results, plan.target, folder)
    if failures:
        raise FedledgerError(f"{len(failures)} runs failed, and are left out; {failures[0]}")
    return folder


def _run_all(
    due: dict[Path, tuple[Cell, int, Path]], jobs: int | None, progress: Callable[[str], None]
) -> list[str]:
    failures, pool = [], ThreadPoolExecutor(jobs or os.cpu_count())
    try:
        running = {pool.submit(_run, *run): run for run in due.values()}
        for done, job in enumerate(as_completed(running), 1):
            cell, seed, _ = running[job]
            name = ", ".join([*cell.labels.values(), f"seed {seed}"])
            try:
                progress(f"{done}/{len(due)}  {name}: {job.result()}")
            except FedledgerError as error:
                failures.append(f"{name}: {error}")
                progress(f"{done}/{len(due)}  {failures[-1]}")
    finally:
        pool.shutdown(cancel_futures=True)
    return failures


def _run(cell: Cell, seed: int, file: Path) -> str:
    with tempfile.TemporaryDirectory(prefix="fedledger-") as scratch:
        report = run_devnet(**cell.arguments, seed=seed, dir=scratch, workers=1)
    write_atomic(file, report.model_dump_json().encode())
    last = report.rounds[-1]
    return "done" if last.accuracy is None else f"{metric_name(last.metric)} {last.accuracy:.3f}"
