"""Settings that name a method: `NAME`, `NAME:PARAMETER`, or a task's own `module:function`."""

import math
import pkgutil
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, Protocol

_OWN = re.compile(r"[A-Za-z_]\w*:[A-Za-z_]\w*", re.ASCII)


class Plugins(Protocol):
    """A task, as far as it brings functions of its own."""

    def plugin(self, name: str) -> Callable[..., Any]: ...


class Registry(NamedTuple):
    """`top-k` is the function `top_k` in the module `top_k` of `package`.

    The number after a colon is the function's last argument, or `strength=` for a task's own.
    """

    package: str
    defaults: Mapping[str, float | None]
    """Each name, with the default of its one parameter, or None if it has none."""
    open: bool = True
    """A task may bring its own."""
    most: float = 1e6

    def check(self, text: str) -> str:
        """The choice as the charter keeps it, with a default number spelled out."""
        name, number = split(text.strip())
        if not (self.open and is_own(name)):
            name = name.lower().replace("_", "-")
            if name not in self.defaults:
                own = ", or module:function" * self.open
                raise ValueError(f"choose from {', '.join(self.defaults)}{own}")
            if self.defaults[name] is None and number is not None:
                raise ValueError(f"{name} takes no number")
            number = self.defaults[name] if number is None else number
        if number is not None and not 0 < number <= self.most:
            raise ValueError(f"its number is above 0 and at most {self.most:g}")
        return name if number is None else f"{name}:{number!r}"

    def load(self, text: str, task: Plugins | None = None) -> Callable[..., Any]:
        name, number = split(text)
        if is_own(name) and task is not None:
            own = task.plugin(name)
            return own if number is None else partial(own, strength=number)
        module = name.replace("-", "_")
        function: Callable[..., Any] = pkgutil.resolve_name(f"{self.package}.{module}:{module}")
        return function if number is None else lambda *arguments: function(*arguments, number)


def split(text: str) -> tuple[str, float | None]:
    name, _, last = text.rpartition(":")
    try:
        return (name, float(last)) if name and math.isfinite(float(last)) else (text, None)
    except ValueError:
        return text, None


def is_own(text: str) -> bool:
    return bool(_OWN.fullmatch(split(text)[0]))


METHODS = Registry(
    "node.learning.training.methods",
    {
        "fedprox": 0.01,
        "scaffold": None,
        "fednova": None,
        "restricted-softmax": None,
        "spread": 1.0,
        "fedrep": 1.0,
        "fedbn": None,
        "ditto": 0.1,
        "ifca": None,
        "moon": 0.1,
        "feddyn": 0.01,
        "reweighing": None,
        "fedipr": 0.5,
    },
)
AGGREGATORS = Registry(
    "node.learning.aggregation.aggregators",
    dict.fromkeys(("mean", "median", "trimmed-mean", "multi-krum", "geometric-median"))
    | {"centered-clipping": None, "cosine": None, "q-ffl": 0.1, "afl": 0.02, "fairfed": 1.0},
)
SERVER_OPTIMIZERS = Registry(
    "node.learning.aggregation.optimizers",
    {"nesterov": None, "fedadam": 0.01, "fedyogi": 0.01},
    open=False,
)
COMPRESSIONS = Registry(
    "node.learning.model.compression",
    {"int16": None, "int8": None, "top-k": 0.055},
    open=False,
    most=1,
)
SELECTORS = Registry(
    "incentives.selectors",
    {"random": None, "reputation": None, "power-of-choice": 3.0, "oort": 0.3, "fedcs": 60.0}
    | {"tifl": 5.0, "divfl": 10.0},
)
CONTRIBUTION_METRICS = Registry(
    "node.learning.valuation.metrics",
    dict.fromkeys(("path-integral", "exact", "gtg", "leave-one-out", "cosine-reputation")),
)
