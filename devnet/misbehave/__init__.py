"""Ways for a devnet peer to misbehave. Each stands in for the peer's handler."""

import math
from typing import NamedTuple

from node.config.choices import is_own, split
from node.errors import ConfigError

NEED_OPEN_UPDATES = ("copy", "withhold", "lie", "lazy", "false-attest")
NEED_SECURE_AGGREGATION = (
    *("alter-sum", "alter-score", "false-probe", "withhold-part", "befriend", "cover-up"),
    *("exceed", "overflow", "bad-shares", "dispute"),
)
CHEATS = (
    *("sign-flip", "label-flip", "label-noise", "free-ride", "noise", "scale", "backdoor"),
    *("alie", "ipm", "replay", "copy", "on-off", "coast", "overfit", "inflate"),
    *("withhold", "lie", "lazy", "no-reveal", "false-attest", "appeal", "crash", "late"),
    "garble",
    *NEED_SECURE_AGGREGATION,
)
"""`sign-flip` is the class `SignFlip` in the module `sign_flip`."""


class Behaviour(NamedTuple):
    name: str = "honest"
    strength: float | None = None

    def __str__(self) -> str:
        return self.name if self.strength is None else f"{self.name}:{self.strength:g}"

    @property
    def path(self) -> str | None:
        """Of its class, unless it is honest."""
        if is_own(self.name):
            return f"{__name__}.own:Own"
        module, kind = self.name.replace("-", "_"), self.name.title().replace("-", "")
        return f"{__name__}.{module}:{kind}" if self.name in CHEATS else None


def assign(text: str, peers: int) -> list[Behaviour]:
    """Each peer's behaviour, from `sign-flip=2,replay:0.5=1`. The last peers misbehave."""
    chosen: list[Behaviour] = []
    for item in filter(str.strip, text.split(",")):
        kind, given, count = (part.strip() for part in item.partition("="))
        behaviour = _parse(kind)
        if given and not (count.isdecimal() and len(count) < 10):
            raise ConfigError(f"--misbehave {item.strip()!r}: give a count, like {kind}=2")
        if len(chosen) + int(count or 1) > peers:
            raise ConfigError(f"--misbehave names more peers than the {peers} there are")
        chosen += [behaviour] * int(count or 1)
    if peers - sum(behaviour.name in ("crash", "late") for behaviour in chosen) < 2:
        raise ConfigError("--misbehave leaves fewer than two peers running, too few for a round")
    return [Behaviour()] * (peers - len(chosen)) + chosen


def _parse(kind: str) -> Behaviour:
    name, given, number = (part.strip() for part in kind.lower().replace("_", "-").partition(":"))
    if is_own(kind) and name not in CHEATS:
        return Behaviour(*split(kind))
    if name not in (*CHEATS, "honest"):
        raise ConfigError(
            f"--misbehave {name!r} is unknown; choose from {', '.join(sorted(CHEATS))}, "
            "or give module:function"
        )
    try:
        if not given or 0 <= float(number) < math.inf:
            return Behaviour(name, float(number) if given else None)
    except ValueError:
        pass
    raise ConfigError(f"--misbehave {kind!r}: a strength is a number from 0 up, like {name}:0.5")
