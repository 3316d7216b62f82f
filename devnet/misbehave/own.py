"""Submits what a user's function makes of the honest change."""

import pkgutil
import sys
from collections.abc import Callable

import numpy as np

from devnet.misbehave.cheat import Cheat
from node.chain.records import Round
from node.errors import ConfigError
from node.learning.model.codec import Model
from node.learning.model.schema import Array


class Own(Cheat):
    default_strength = 1

    def make_update(self, round_: Round, base: Model) -> bytes:
        name, change = self.coalition.name, self.honest_change(round_, base)
        with self.learner.task.running(name):
            spoilt = _function(name)(change, round_.number, self.random(round_), self.strength)
            return self.update_of(base, np.asarray(spoilt, np.float32).reshape(change.shape))


def _function(name: str) -> Callable[..., Array]:
    """From the task's folder, an installed package or the working folder."""
    if "" not in sys.path:
        sys.path.append("")
    try:
        function: Callable[..., Array] = pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise ConfigError(f"--misbehave {name}: {error}") from None
    return function
