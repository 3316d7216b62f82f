"""One member's side of learning: train on its data, and judge the others' updates."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch

from incentives.scores import Mark, Score, to_points
from node.learning.codec import Model, State, Update, encode_update
from node.learning.data import Epoch, Holdings
from node.learning.network import Network, seed_everything
from node.learning.objective import Objective
from node.learning.schema import Tensors
from node.learning.scoring import Game
from node.learning.screens import screen
from node.learning.screens.probe import Probe
from node.settings import Settings


class Learner:
    def __init__(
        self,
        network: Network,
        settings: Settings,
        holdings: Holdings,
        mixed_precision: bool = False,
    ) -> None:
        self.network, self.settings, self.holdings = network, settings, holdings
        self.task = network.task
        self.mixed_precision = mixed_precision

    @cached_property
    def objective(self) -> Objective:
        shares = self.settings.class_shares if self.settings.label_prior else ()
        classes = self.holdings.train.classes if shares else None
        return Objective(self.network, classes, shares)

    def update(self, base: Model, seed: int) -> bytes:
        return encode_update(self.network.schema, base.tensors, self.train(base.tensors, seed))

    def train(self, start: Tensors, seed: int) -> Tensors:
        network, settings = self.network, self.settings
        seed_everything(seed)
        network.write(start)
        network.module.train()
        network.module.zero_grad()
        epoch = Epoch(
            self.holdings.train, settings.batch_size, network.device, np.random.default_rng(seed)
        )
        with self.task.running("training"):
            if (custom := self.task.hook("train")) is not None:
                custom(network.module, epoch, self.loss)
            else:
                step = self.optimizer_step()
                for _ in range(settings.epochs):
                    for batch in epoch:
                        torch.autograd.backward(self.loss(batch))
                        step()
        return network.read(network.schema.travelling)

    def loss(self, batch: object) -> torch.Tensor:
        if not self.mixed_precision:
            return self.objective(batch)
        with torch.autocast(self.network.device.type, torch.bfloat16):
            return self.objective(batch)

    def judge(self, base: State, updates: Sequence[Update], weights: Sequence[int]) -> list[Mark]:
        """Refused updates take no part in the game, and so cannot sway the others' scores."""
        _, holdout, shared = self.holdings
        objective = Objective(self.network) if shared else self.objective
        size = self.settings.eval_batch_size
        seed_everything(0)
        with self.task.running("scoring"):
            probe = Probe(self.network, objective, shared or holdout, size, shared is not None)
            refusals = screen(probe, base, updates, self.settings.screens)
        passed = [index for index, refusal in enumerate(refusals) if refusal is None]
        players = [updates[index] for index in passed], [weights[index] for index in passed]
        scores = iter(self.score(base.model, *players) if passed else ())
        return [refusal or next(scores) for refusal in refusals]

    def score(self, base: Model, updates: Sequence[Update], weights: Sequence[int]) -> list[Score]:
        seed_everything(0)
        game = Game(self.network, base, updates, weights)
        size = self.settings.eval_batch_size
        with self.task.running("scoring"):
            own = shared = to_points(*game.values(self.objective, self.holdings.holdout, size))
            if self.holdings.shared is not None:
                plain = Objective(self.network)
                shared = to_points(*game.values(plain, self.holdings.shared, size))
        return [Score(*pair) for pair in zip(shared, own, strict=True)]

    def measure(self, tensors: Tensors) -> tuple[float | None, float | None]:
        """A model's plain loss and metric on this member's hold-out."""
        self.network.write(tensors)
        with self.task.running("evaluation"):
            plain = Objective(self.network)
            return plain.evaluate([self.holdings.holdout], self.settings.eval_batch_size)

    def optimizer_step(self) -> Callable[[], None]:
        parameters, rate = self.network.parameters, self.settings.learning_rate
        if (custom := self.task.hook("build_optimizer")) is not None:
            optimizer = custom(parameters)
        elif self.settings.optimizer == "sgd":
            return lambda: _sgd_step(parameters, rate)
        else:
            kind = torch.optim.Adam if self.settings.optimizer == "adam" else torch.optim.AdamW
            optimizer = kind(parameters, lr=rate)

        def step() -> None:
            optimizer.step()
            optimizer.zero_grad()

        return step


def _sgd_step(parameters: Sequence[torch.Tensor], rate: float) -> None:
    """Plain SGD without torch.optim, whose first use imports the whole compiler stack."""
    with torch.no_grad():
        for parameter in parameters:
            if parameter.grad is not None:
                parameter.add_(parameter.grad, alpha=-rate)
                parameter.grad = None
