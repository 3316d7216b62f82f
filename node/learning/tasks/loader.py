"""A task folder: its code, its hooks and the files that all members must share."""

import hashlib
import importlib.util
import inspect
import itertools
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from fedledger.errors import FedledgerError
from node import legacy
from node.errors import DataError, TaskError

_BUILT_IN = {
    folder.name.replace("_", "-"): folder
    for folder in (Path(__file__).with_name(name) for name in ("digits", "fashion_mnist"))
}
_imports = itertools.count()


def is_built_in(name: str) -> bool:
    return name.lower() in _BUILT_IN


def find_task(name: str | Path) -> Path:
    folder = _BUILT_IN.get(str(name).lower(), Path(name)).resolve()
    if folder.name == "task.py":
        folder = folder.parent
    if not (folder / "task.py").is_file():
        raise TaskError(
            f"no task {str(name)!r}: name {' or '.join(_BUILT_IN)}, or a folder with a task.py"
        )
    return folder


def task_files(folder: Path) -> dict[str, str]:
    """The hashes of the folder's top-level Python files and of everything under `assets/`."""
    hashes = {}
    for path in (*folder.glob("[!.]*.py"), *(folder / "assets").rglob("*")):
        relative = path.relative_to(folder)
        hidden = relative.parts[1:] and any(p.startswith((".", "__")) for p in relative.parts)
        if path.is_file() and not hidden:
            with path.open("rb") as file:
                pieces = iter(partial(file.read, 1 << 20), b"")
                hashes[relative.as_posix()] = file_hash(relative.as_posix(), pieces)
    return dict(sorted(hashes.items()))


def file_hash(name: str, pieces: Iterable[bytes]) -> str:
    """Line endings of code do not count, so that a checkout on another system is the same task."""
    hasher = hashlib.sha256()
    for piece in pieces if "/" in name else [b"".join(pieces).replace(b"\r\n", b"\n")]:
        hasher.update(piece)
    return hasher.hexdigest()


def built_in_task(files: Mapping[str, str]) -> Path | None:
    if files == legacy.DIGITS_TASK:
        return _BUILT_IN["digits"]
    return next((folder for folder in _BUILT_IN.values() if task_files(folder) == files), None)


class Task:
    def __init__(self, folder: Path) -> None:
        """Each instance imports the folder's files afresh, and so has its own global variables."""
        self.folder = folder
        for helper in self._helpers():
            del sys.modules[helper.__name__]
        if str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
        self._module = self._import("task")
        self._modules = {"task": self._module}
        for required in ("build_model", "load_data"):
            if self.hook(required) is None:
                raise TaskError(f"{folder / 'task.py'} must define {required}()")

    def hook(self, name: str, round: int | None = None) -> Callable[..., Any] | None:
        """One that has a parameter named `round` is given that number."""
        if not callable(found := self.variable(name)):
            return None
        with suppress(ValueError):  # Functions written in C may have no signature.
            if round is not None and "round" in inspect.signature(found).parameters:
                return partial(found, round=round)
        return found

    def state(self) -> list[object]:
        """Changes when the task's code sets one of its global variables, or adds to one."""
        return [
            (name, id(value), len(value) if isinstance(value, list | dict | set) else 0)
            for module in (self._module, *self._helpers())
            for name, value in vars(module).items()
            if not name.startswith("__")
        ]

    def _helpers(self) -> list[ModuleType]:
        """The folder's other files, as far as they have been imported by their plain names."""
        loaded = ((path, sys.modules.get(path.stem)) for path in self.folder.glob("*.py"))
        return [one for path, one in loaded if one and getattr(one, "__file__", "") == str(path)]

    def variable(self, name: str) -> object:
        return getattr(self._module, name, None)

    def plugin(self, name: str) -> Callable[..., Any]:
        """`module:function`, only ever from the folder's own files, whose hashes are pinned."""
        module, function = name.split(":")
        if module not in self._modules:
            self._modules[module] = self._import(module)
        found: Callable[..., Any] | None = getattr(self._modules[module], function, None)
        if not callable(found):
            raise TaskError(f"{self.folder / module}.py has no function {function}()")
        return found

    def _import(self, stem: str) -> ModuleType:
        path = self.folder / f"{stem}.py"
        name = f"fedledger_{stem}_{next(_imports)}"
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None or spec.loader is None or not path.is_file():
            raise TaskError(f"the task's folder has no {path.name}")
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        with self.running("importing it"):
            spec.loader.exec_module(module)
        return module

    def call(self, name: str, *arguments: object) -> Any:
        with self.running(f"{name}()"):
            return getattr(self._module, name)(*arguments)

    def dataset(self, hook: str, path: Path | None) -> Any:
        """Call one of the `load_*` hooks and check what it returns."""
        if path is not None and not path.exists():
            raise DataError(f"no data at {path}")
        try:
            dataset = self.call(hook, path)
        except TaskError as error:
            if path is None:
                raise TaskError(f"{error} (no --data was given, so its path was None)") from error
            raise
        if not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")):
            kind = type(dataset).__name__
            raise TaskError(f"{hook}() must return a torch Dataset with a length, not {kind}")
        if len(dataset) == 0:
            raise DataError(f"{hook}() found no samples in {path}")
        return dataset

    @contextmanager
    def running(self, doing: str) -> Iterator[None]:
        """Turn whatever the task's code raises into one message with the line at fault."""
        try:
            yield
        except FedledgerError:
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if Path(frame.filename).is_relative_to(self.folder)]
            place = f"{own[-1].filename}, line {own[-1].lineno}" if own else self.folder / "task.py"
            raise TaskError(
                f"the task failed in {doing} ({place}): {type(error).__name__}: {error}"
            ) from error
