"""Training on one member's data."""

import logging
from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
import torch

from node.config.choices import AGGREGATORS, CONTRIBUTION_METRICS, METHODS, SELECTORS
from node.config.settings import Settings
from node.learning.data.batches import Epoch
from node.learning.data.samples import LocalData
from node.learning.model.codec import Model, encode_update
from node.learning.model.compression import layout_of
from node.learning.model.network import Network, seed_everything, to_torch
from node.learning.model.schema import Tensors
from node.learning.training.error_feedback import with_feedback
from node.learning.training.local_round import LocalRound, Named, RoundContext, load_kept, save_kept
from node.learning.training.objective import LogitMaps, Objective

log = logging.getLogger(__name__)

ALONE = RoundContext()


def check_choices(network: Network, settings: Settings) -> None:
    """That the task has the functions that the settings name, and suits what they ask."""
    if settings.epsilon:
        from node.learning.training import privacy

        privacy.check(network)
    AGGREGATORS.load(settings.aggregator, network.task)
    CONTRIBUTION_METRICS.load(settings.contribution, network.task)
    SELECTORS.load(settings.selector, network.task)
    for method in settings.methods:
        METHODS.load(method, network.task)


class Learner:
    def __init__(
        self,
        network: Network,
        settings: Settings,
        local_data: LocalData,
        mixed_precision: bool = False,
    ) -> None:
        self.network, self.settings, self.local_data = network, settings, local_data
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
        classes = self.local_data.train.classes if shares else None
        return Objective(self.network, classes, shares, training)

    def update(self, base: Model, seed: int, context: RoundContext = ALONE) -> bytes:
        schema, trained = self.network.schema, self.train(base.tensors, seed, context)
        if self.layout.lossy:
            return with_feedback(schema, base.tensors, trained, self.layout, context.state_file)
        return encode_update(schema, base.tensors, trained, self.layout)

    def train(self, start: Tensors, seed: int, context: RoundContext = ALONE) -> Tensors:
        network, settings = self.network, self.settings
        seed_everything(seed)
        network.write(start)
        network.module.train()
        network.module.zero_grad()
        epoch = Epoch(
            network, self.local_data.train, settings.batch_size, np.random.default_rng(seed)
        )
        with self.task.running("training"):
            if settings.epsilon:
                return self._train_privately(start, context)
            if settings.methods:
                self._train_by_methods(start, epoch, context)
            else:
                self._run(epoch, self.loss)
        return network.read(network.schema.exchanged)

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

        def learn(batch: object) -> None:
            torch.autograd.backward(loss(batch))
            step()

        for _ in range(self.settings.epochs):
            epoch.run(learn)

    def _train_by_methods(self, start: Tensors, epoch: Epoch, context: RoundContext) -> None:
        """The first method named is the outermost."""
        network = self.network
        names = (spec.name for spec in network.schema.parameters)
        parameters: Named = dict(zip(names, network.parameters, strict=True))
        base = {name: to_torch(array).to(network.device) for name, array in start.items()}
        kept = load_kept(context.state_file, network.device)
        local = LocalRound(
            network.module, parameters, base, epoch.samples, self.settings, context, kept
        )

        def loss(batch: object) -> torch.Tensor:
            local.steps += 1
            return sum((one() for one in local.penalties), self.loss(batch, local.logit_maps))

        train = partial(self._run, epoch, loss)
        for method in reversed(self.settings.methods):
            train = partial(METHODS.load(method, self.task), local, train)
        train()
        save_kept(context.state_file, kept)

    def _train_privately(self, start: Tensors, context: RoundContext) -> Tensors:
        from node.learning.training import privacy

        network, samples = self.network, self.local_data.train
        budget = privacy.Budget(self.settings, len(samples))
        budget.require(context.submitted)
        privacy.train_privately(network, samples, self.loss, self._optimizer(), self.settings)
        if context.state_file:
            log.info("with this update, ε is %.2f", budget.spent(context.submitted + 1))
        return {**start, **network.read(network.schema.parameters)}  # Buffers get no noise.

    def measure(self, tensors: Tensors, metric: bool = True) -> tuple[float | None, float | None]:
        """A model's plain loss and metric on this member's hold-out."""
        self.network.write(tensors)
        with self.task.running("evaluation"):
            plain = Objective(self.network)
            return plain.evaluate([self.local_data.holdout], self.settings.eval_batch_size, metric)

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
