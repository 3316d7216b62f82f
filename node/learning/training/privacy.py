"""DP-SGD through Opacus. The budget covers as many updates as the federation has rounds.

The chain counts a member's updates, so the account survives restarts and a lost folder.
"""

import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from opacus import GradSampleModule
from opacus.accountants import RDPAccountant
from opacus.accountants.utils import get_noise_multiplier
from opacus.optimizers import DPOptimizer
from opacus.validators import ModuleValidator

from node.config.settings import Settings
from node.errors import BudgetSpentError, ConfigError
from node.learning.data.samples import Samples, to_device
from node.learning.model.network import Network

GRADIENT_BYTES = 12 << 20
"""Per-sample gradients are made and clipped in parts of this size, which stay in cache."""


class Budget:
    """The number of samples counts as public."""

    def __init__(self, settings: Settings, samples: int) -> None:
        batches = -(-samples // settings.batch_size)
        self._settings, self.rate, self.steps = settings, 1 / batches, batches * settings.epochs
        self.noise = _noise(
            settings.epsilon, settings.delta, self.rate, self.steps * settings.rounds
        )

    def spent(self, updates: int) -> float:
        accountant = RDPAccountant()
        accountant.history = [(self.noise, self.rate, self.steps * updates)] if updates else []
        with warnings.catch_warnings(action="ignore"):
            return float(accountant.get_epsilon(self._settings.delta))

    def require(self, submitted: int) -> None:
        if submitted >= self._settings.rounds:
            raise BudgetSpentError(
                f"this member's {submitted} updates have used up its privacy budget "
                f"(ε = {self.spent(submitted):.2f}), so it stops; `fedledger leave` frees its stake"
            )


class _Optimizer(DPOptimizer):  # type: ignore[misc]
    random: np.random.Generator

    def add_noise(self) -> None:
        """Not from torch's generator, whose 32-bit seed others could search for."""
        for parameter in self.params:
            noise = self.random.normal(
                0, self.noise_multiplier * self.max_grad_norm, parameter.shape
            )
            parameter.grad = parameter.summed_grad + torch.as_tensor(noise).to(parameter)


def check(network: Network) -> None:
    if not network.task.hook("load_shared"):
        raise ConfigError("epsilon needs load_shared(): scores on private hold-outs would leak")
    if network.task.hook("train"):
        raise ConfigError("epsilon cannot account for a task's own train() loop")
    for problem in ModuleValidator.validate(network.module.train(), strict=False):
        raise ConfigError(f"epsilon cannot be used with this model: {problem}")


def train_privately(
    network: Network,
    samples: Samples,
    loss: Callable[[Any], torch.Tensor],
    optimizer: torch.optim.Optimizer,
    settings: Settings,
) -> None:
    budget = Budget(settings, len(samples))
    private = _Optimizer(
        optimizer,
        noise_multiplier=budget.noise,
        max_grad_norm=settings.max_grad_norm,
        expected_batch_size=len(samples) * budget.rate,
    )
    private.random = np.random.default_rng()  # Batches and noise come from the system, always.
    size = sum(parameter.nbytes for parameter in network.parameters)
    most = max(GRADIENT_BYTES // size, 1) if network.device.type == "cpu" else len(samples)
    hooked = GradSampleModule(network.module, strict=False)
    try:
        for _ in range(budget.steps):
            rows = samples.rows[private.random.random(len(samples)) < budget.rate]
            parts = np.array_split(rows, max(-(-len(rows) // most), 1))
            for part in parts:
                # A model may not take an empty batch, which must get its noise all the same.
                batch = samples.batch(part if len(part) else samples.rows[:1])
                with warnings.catch_warnings(action="ignore"):
                    loss(to_device(batch, network.device)).mul(min(len(part), 1)).backward()
                for gradients in private.grad_samples:
                    gradients.nan_to_num_(0, 0, 0)  # Or one broken sample would show in the update.
                private.signal_skip_step(part is not parts[-1])
                private.step()
                private.zero_grad(set_to_none=True)
    finally:
        hooked.to_standard_module()


@lru_cache(maxsize=1024)
def _noise(epsilon: float, delta: float, rate: float, steps: int) -> float:
    try:
        with warnings.catch_warnings(action="ignore"):
            return float(
                get_noise_multiplier(
                    target_epsilon=epsilon, target_delta=delta, sample_rate=rate, steps=steps
                )
            )
    except ValueError:
        raise ConfigError(f"no amount of noise reaches epsilon = {epsilon}; raise it") from None
