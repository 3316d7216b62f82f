"""Using a table task's model, from Python."""

from pathlib import Path

import polars as pl

from node.errors import ConfigError
from node.export.model_file import load_model
from node.learning.model.network import Network
from node.learning.table.prediction import as_csv, predictions
from node.learning.table.table import Table
from node.learning.tasks.loader import Task, find_task
from p2p.files import write_atomic


def predict(
    task: str | Path,
    model: str | Path,
    csv: str | Path,
    out: str | Path | None = None,
    *,
    id: str | None = None,
) -> pl.DataFrame:
    """A row for each of `csv`: its identifier, the prediction, and each class's probability.

    `id` names the identifier's column, if it is not found by itself. `out` must be a new file.
    """
    if out is not None and Path(out).exists():
        raise ConfigError(f"{out} already exists and is kept; name a new --out")
    if out is not None and not Path(out).parent.is_dir():
        raise ConfigError(f"cannot write {out}: no such folder")
    loaded = Task(find_task(task))
    if not isinstance(table := loaded.variable("table"), Table):
        raise ConfigError(f"{task} is not a table task from `fedledger init --csv`")
    network = Network(loaded, 0)
    network.write(load_model(Path(model), network.schema))
    sheet = table.open(csv)
    with loaded.running("prediction"):
        frame = predictions(table, network.module, sheet, id)
    if out is not None:
        write_atomic(Path(out), as_csv(frame))
    return frame
