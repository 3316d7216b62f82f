"""DP-SGD (Abadi et al., 2016). The budget covers as many updates as the federation has rounds.

The chain counts a member's updates, so the account survives restarts and a lost folder.
"""

import numpy as np
import torch

from node.config.settings import Settings
from node.errors import BudgetSpentError
from node.learning.data.samples import Samples
from node.learning.model.network import seed_everything
from node.learning.training.accountant import epsilon_of, noise_for
from node.learning.training.sample_gradients import SampleGradients


class Budget:
    """The number of samples is public, and each of them could be any other."""

    def __init__(self, settings: Settings, samples: int) -> None:
        batches = -(-samples // settings.batch_size)
        self._settings, self.rate, self.steps = settings, 1 / batches, batches * settings.epochs
        self.noise = noise_for(
            settings.epsilon, settings.delta, self.rate, self.steps * settings.rounds
        )

    def spent(self, updates: int) -> float:
        settings, steps = self._settings, self.steps * updates
        return epsilon_of(self.noise, settings.delta, self.rate, steps, settings.epsilon)

    def require(self, submitted: int) -> None:
        if submitted >= self._settings.rounds:
            raise BudgetSpentError(
                f"this member's {submitted} updates have used up its privacy budget "
                f"(ε = {self.spent(submitted):.2f}), so it stops; `fedledger leave` frees its stake"
            )


def train_privately(
    gradients: SampleGradients,
    samples: Samples,
    optimizer: torch.optim.Optimizer,
    settings: Settings,
) -> None:
    budget, bound = Budget(settings, len(samples)), settings.max_grad_norm
    # From the system's entropy, always: torch's seed has 32 bits, which others could search.
    random = np.random.default_rng()
    seed_everything(int(random.integers(2**63)))  # For dropout.
    for _ in range(budget.steps):
        batch = samples.take(np.flatnonzero(random.random(len(samples)) < budget.rate))
        for own, total in zip(
            gradients.parameters, gradients.clipped_sum(batch, bound), strict=True
        ):
            noise = torch.as_tensor(random.normal(0, budget.noise * bound, own.shape)).to(total)
            own.grad = ((total + noise) / (len(samples) * budget.rate)).to(own.dtype)
        optimizer.step()
    optimizer.zero_grad()
