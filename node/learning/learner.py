"""Training on one member's data."""

import logging
from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
import torch

from node.choices import AGGREGATORS, MEASURES, METHODS, SELECTORS
from node.learning.codec import Model, encode_update
from node.learning.compression import layout_of
from node.learning.data import Holdings
from node.learning.feed import Epoch
from node.learning.feedback import with_feedback
from node.learning.network import Network, seed_everything, to_torch
from node.learning.objective import LogitMaps, Objective
from node.learning.schema import Tensors
from node.learning.turn import Named, Place, Turn, load_kept, save_kept
from node.settings import Settings

log = logging.getLogger(__name__)

ALONE = Place()


def check_choices(network: Network, settings: Settings) -> None:
    """That the task has the functions that the settings name, and suits what they ask."""
    if settings.epsilon:
        from node.learning import privacy

        privacy.check(network)
    AGGREGATORS.load(settings.aggregator, network.task)
    MEASURES.load(settings.contribution, network.task)
    SELECTORS.load(settings.selector, network.task)
    for method in settings.methods:
        METHODS.load(method, network.task)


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
        self.mixed_precision, self.layout = mixed_precision, layout_of(settings)

    @cached_property
    def objective(self) -> Objective:
        return self._adjusted(training=True)

    @cached_property
    def holdout_objective(self) -> Objective:
        return self._adjusted(training=False)

    def _adjusted(self, training: bool) -> Objective:
        shares = self.settings.class_shares if self.settings.label_prior else ()
        classes = self.holdings.train.classes if shares else None
        return Objective(self.network, classes, shares, training)

    def update(self, base: Model, seed: int, place: Place = ALONE) -> bytes:
        schema, trained = self.network.schema, self.train(base.tensors, seed, place)
        if self.layout.lossy:
            return with_feedback(schema, base.tensors, trained, self.layout, place.locker)
        return encode_update(schema, base.tensors, trained, self.layout)

    def train(self, start: Tensors, seed: int, place: Place = ALONE) -> Tensors:
        network, settings = self.network, self.settings
        seed_everything(seed)
        network.write(start)
        network.module.train()
        network.module.zero_grad()
        epoch = Epoch(
            network, self.holdings.train, settings.batch_size, np.random.default_rng(seed)
        )
        with self.task.running("training"):
            if settings.epsilon:
                return self._train_privately(start, place)
            if settings.methods:
                self._train_by_methods(start, epoch, place)
            else:
                self._run(epoch, self.loss)
        return network.read(network.schema.travelling)

    def loss(self, batch: object, logit_maps: LogitMaps = ()) -> torch.Tensor:
        if not self.mixed_precision:
            return self.objective(batch, logit_maps)
        with torch.autocast(self.network.device.type, torch.bfloat16):
            return self.objective(batch, logit_maps)

    def _run(self, epoch: Epoch, loss: Callable[[object], torch.Tensor]) -> None:
        if (custom := self.task.hook("train")) is not None:
            custom(self.network.module, epoch, loss)
            return
        step = self.optimizer_step()
        for _ in range(self.settings.epochs):
            for batch in epoch:
                torch.autograd.backward(loss(batch))
                step()

    def _train_by_methods(self, start: Tensors, epoch: Epoch, place: Place) -> None:
        """The first method named is the outermost."""
        network = self.network
        names = (spec.name for spec in network.schema.parameters)
        parameters: Named = dict(zip(names, network.parameters, strict=True))
        base = {name: to_torch(array).to(network.device) for name, array in start.items()}
        kept = load_kept(place.locker, network.device)
        turn = Turn(network.module, parameters, base, epoch.samples, self.settings, place, kept)

        def loss(batch: object) -> torch.Tensor:
            turn.steps += 1
            return sum((one() for one in turn.penalties), self.loss(batch, turn.logit_maps))

        train = partial(self._run, epoch, loss)
        for method in reversed(self.settings.methods):
            train = partial(METHODS.load(method, self.task), turn, train)
        train()
        save_kept(place.locker, kept)

    def _train_privately(self, start: Tensors, place: Place) -> Tensors:
        from node.learning import privacy

        network, samples = self.network, self.holdings.train
        budget = privacy.Budget(self.settings, len(samples))
        budget.require(place.submitted)
        privacy.train_privately(network, samples, self.loss, self._optimizer(), self.settings)
        if place.locker:
            log.info("with this update, ε is %.2f", budget.spent(place.submitted + 1))
        return {**start, **network.read(network.schema.parameters)}  # Buffers get no noise.

    def measure(self, tensors: Tensors, metric: bool = True) -> tuple[float | None, float | None]:
        """A model's plain loss and metric on this member's hold-out."""
        self.network.write(tensors)
        with self.task.running("evaluation"):
            plain = Objective(self.network)
            return plain.evaluate([self.holdings.holdout], self.settings.eval_batch_size, metric)

    def _optimizer(self) -> torch.optim.Optimizer:
        if (custom := self.task.hook("build_optimizer")) is not None:
            built: torch.optim.Optimizer = custom(self.network.parameters)
            return built
        kinds = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}
        kind: Callable[..., torch.optim.Optimizer] = kinds[self.settings.optimizer]
        return kind(self.network.parameters, lr=self.settings.learning_rate)

    def optimizer_step(self) -> Callable[[], None]:
        if self.settings.optimizer == "sgd" and self.task.hook("build_optimizer") is None:
            return partial(_sgd_step, self.network.parameters, self.settings.learning_rate)
        optimizer = self._optimizer()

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
