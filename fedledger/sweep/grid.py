"""A sweep's file, and the runs that it stands for."""

import hashlib
import itertools
import json
import math
import tomllib
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from devnet.options import Options
from fedledger.errors import FedledgerError
from node.errors import ConfigError
from node.learning.tasks.loader import find_task, is_built_in, task_files

MAX_FILE_BYTES = 1 << 20
MAX_RUNS = 10_000


class _Devnet(BaseModel):
    """Every other key is a setting."""

    model_config = ConfigDict(extra="allow")

    task: str = "digits"
    data: list[str] | str = []
    peers: Annotated[int, Field(ge=2, le=1024)] | None = None
    partition: str | None = None
    misbehave: str = ""
    speeds: float | None = None
    availability: float = 1.0


class Cell(NamedTuple):
    """One combination, which runs once for each seed."""

    labels: dict[str, str]
    arguments: dict[str, Any]
    """For `run_devnet`."""
    fingerprint: str
    """Changes with anything that would change the result."""


class Grid(BaseModel):
    model_config = ConfigDict(extra="allow")

    seeds: Annotated[list[Annotated[int, Field(ge=0, lt=2**32)]], Field(min_length=1)] = [0]
    target: float | None = None
    """An accuracy; the table then has the rounds to reach it."""
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    variants: dict[str, dict[str, Any]] = {}

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise ValueError(f"it has more than {MAX_FILE_BYTES} bytes")
            if not (keys := tomllib.loads(path.read_text("utf-8-sig"))):
                raise ValueError("it is empty")
            return cls.model_validate(keys)
        except (ValueError, OSError, RecursionError) as error:
            raise ConfigError(f"cannot read {path}: {_cause(error)}") from None

    def cells(self, folder: Path) -> list[Cell]:
        """All are checked before any runs. Paths count from `folder`."""
        variants = self.variants or {"": {}}
        runs = len(self.seeds) * len(variants) * math.prod(map(len, self.grid.values()))
        if runs > MAX_RUNS:
            raise ConfigError(f"the grid has {runs} runs; the most is {MAX_RUNS}")
        cells = {}
        for *values, name in itertools.product(*self.grid.values(), variants):
            chosen = dict(zip(self.grid, values, strict=True))
            labels = {key: _shown(value) for key, value in chosen.items()}
            labels |= {"variant": name} if self.variants else {}
            if both := chosen.keys() & variants[name].keys():
                raise ConfigError(f"{min(both)} is both in [grid] and in variant {name!r}")
            try:
                keys = (self.model_extra or {}) | chosen | variants[name]
                cells[*labels.values()] = Cell(labels, *_prepare(keys, folder))
            except (FedledgerError, ValidationError, OSError) as error:
                place = ", ".join(f"{key} = {value}" for key, value in labels.items())
                raise ConfigError(f"{place or 'the grid'}: {_cause(error)}") from None
        return list(cells.values())


def _prepare(keys: dict[str, Any], folder: Path) -> tuple[dict[str, Any], str]:
    own = _Devnet.model_validate(keys)
    task = str(find_task(own.task if is_built_in(own.task) else folder / own.task))
    data = [folder / path for path in ([own.data] if isinstance(own.data, str) else own.data)]
    given = own.model_dump(include=_Devnet.model_fields.keys() - {"task", "data"})
    options = Options(folder, task, data, overrides=own.model_extra or {}, **given)
    settings = options.checked_settings()
    files = [file for path in data for file in (sorted(path.rglob("*")) or [path])]
    stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    facts = (
        version("fedledger"),
        task_files(Path(task)),
        stamps,
        given,
        settings.model_dump_json(),
    )
    arguments = given | {"task": task, "data": data, "settings": own.model_extra}
    return arguments, hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def _shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        problem = error.errors()[0]
        return f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
    return str(error)
