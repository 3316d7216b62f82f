"""Settings that name a method: `NAME`, `NAME:STRENGTH`, or a task's own `module:function`."""

import math
import pkgutil
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from node.learning.task import Task

_OWN = re.compile(r"[A-Za-z_]\w*:[A-Za-z_]\w*", re.ASCII)


class Kind(NamedTuple):
    """`top-k` is the function `top_k` in the module `top_k` of `package`."""

    package: str
    strengths: Mapping[str, float | None]
    """Each name, with its default strength or None if it takes none."""
    open: bool = True
    """A task may bring its own."""
    most: float = 1e6

    def check(self, text: str) -> str:
        """The choice as the charter keeps it, with a default strength spelled out."""
        name, strength = split(text.strip())
        if not (self.open and is_own(name)):
            name = name.lower().replace("_", "-")
            if name not in self.strengths:
                own = ", or module:function" * self.open
                raise ValueError(f"choose from {', '.join(self.strengths)}{own}")
            if self.strengths[name] is None and strength is not None:
                raise ValueError(f"{name} takes no strength")
            strength = self.strengths[name] if strength is None else strength
        if strength is not None and not 0 < strength <= self.most:
            raise ValueError(f"a strength is above 0 and at most {self.most:g}")
        return name if strength is None else f"{name}:{strength!r}"

    def load(self, text: str, task: Task | None = None) -> Callable[..., Any]:
        name, strength = split(text)
        if is_own(name) and task is not None:
            function = task.plugin(name)
        else:
            module = name.replace("-", "_")
            function = pkgutil.resolve_name(f"{self.package}.{module}:{module}")
        return function if strength is None else partial(function, strength=strength)


def split(text: str) -> tuple[str, float | None]:
    name, _, last = text.rpartition(":")
    try:
        return (name, float(last)) if name and math.isfinite(float(last)) else (text, None)
    except ValueError:
        return text, None


def is_own(text: str) -> bool:
    return bool(_OWN.fullmatch(split(text)[0]))


METHODS = Kind(
    "node.learning.methods",
    {
        "fedprox": 0.01,
        "scaffold": None,
        "fednova": None,
        "restricted-softmax": None,
        "spread": 1.0,
        "fedrep": 1.0,
        "fedbn": None,
        "ditto": 0.1,
    },
)
AGGREGATORS = Kind(
    "node.learning.aggregators",
    dict.fromkeys(("mean", "median", "trimmed-mean", "multi-krum", "geometric-median"))
    | {"centered-clipping": None, "cosine": None, "q-ffl": 0.1},
)
SERVER_OPTIMIZERS = Kind(
    "node.learning.adaptive", {"nesterov": None, "fedadam": 0.01, "fedyogi": 0.01}, open=False
)
COMPRESSIONS = Kind(
    "node.learning.compression", {"int16": None, "int8": None, "top-k": 0.055}, open=False, most=1
)
SELECTORS = Kind(
    "incentives.selectors",
    {"random": None, "reputation": None, "power-of-choice": 3.0, "oort": 0.3, "fedcs": 60.0},
)
MEASURES = Kind(
    "node.learning.measures",
    dict.fromkeys(("path-integral", "exact", "gtg", "leave-one-out", "cosine-reputation")),
)
