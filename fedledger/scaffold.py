"""New task folders."""

from collections.abc import Collection
from pathlib import Path

from node.config.settings import FILE_NAME
from node.errors import ConfigError
from node.learning.table.infer import Inference, infer_table

_TEMPLATES = Path(__file__).parent / "templates"


def init_task(
    folder: str | Path,
    csv: str | Path | None = None,
    label: str | None = None,
    *,
    regression: bool | None = None,
    ignore: Collection[str] = (),
    categorical: Collection[str] = (),
    sensitive: str | None = None,
    trees: bool = False,
) -> Inference | None:
    """Write a task to fill in or, from `csv`, a finished one. Returns what the file gave."""
    folder = Path(folder)
    if (csv is None) != (label is None):
        raise ConfigError("--csv and --label go together")
    if sensitive is not None and csv is None:
        raise ConfigError("--sensitive names a column of --csv")
    if trees and csv is None:
        raise ConfigError("--trees needs a table: give --csv and --label")
    for name in ("task.py", FILE_NAME, "assets"):
        if (folder / name).exists():
            raise ConfigError(f"{folder / name} already exists and is kept; name a new folder")
    found, hooks = None, ""
    kind, settings = "model", (_TEMPLATES / "model.toml").read_text()
    if csv is not None and label is not None:
        found = infer_table(Path(csv), label, regression, ignore, categorical)
        kind = "trees" if trees else "table"
        settings = (_TEMPLATES / f"{kind}.toml").read_text()
        if sensitive is not None:
            found.table.group_place(sensitive)
            hooks = f"\n\ndef groups(batch):\n    return table.groups(batch[0], {sensitive!a})\n"
        (folder / "assets").mkdir(parents=True)
        description = found.table.model_dump_json(indent=2) + "\n"
        (folder / "assets" / "table.json").write_text(description, "utf-8")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "task.py").write_text((_TEMPLATES / f"{kind}.py.txt").read_text() + hooks)
    (folder / FILE_NAME).write_text(settings)
    return found
