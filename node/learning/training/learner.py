"""Training on one member's data."""

import logging
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial

import numpy as np
import torch

from node.config.choices import AGGREGATORS, CONTRIBUTION_METRICS, METHODS, SELECTORS
from node.config.settings import Settings
from node.errors import ConfigError, DivergedError
from node.learning.data.batches import Epoch, map_batches
from node.learning.data.samples import LocalData
from node.learning.model.codec import Model, check_finite, encode_update
from node.learning.model.compression import layout_of
from node.learning.model.network import Network, seed_everything, to_torch
from node.learning.model.schema import Tensors
from node.learning.training import privacy
from node.learning.training.error_feedback import with_feedback
from node.learning.training.local_round import LocalRound, Named, RoundContext, load_kept, save_kept
from node.learning.training.objective import LogitMaps, Objective, plain_objective
from node.learning.training.sample_gradients import SampleGradients
from node.learning.trees.alone import boost_alone
from node.learning.trees.ensemble import Ensemble
from node.learning.trees.forest import check_forest
from node.learning.trees.site import Rows
from p2p.errors import MalformedError

log = logging.getLogger(__name__)

MIN_DELTA = 1e-10
"""Below it, the accountant's rounding would count."""
ALONE = RoundContext()
_NEEDS_SHARED = "epsilon needs load_shared(): scores on private hold-outs would leak"


def check_choices(network: Network, settings: Settings) -> None:
    """That the task has the functions that the settings name, and suits what they ask."""
    check_forest(network, settings)
    if settings.epsilon:
        if network.task.hook("train"):
            raise ConfigError("epsilon cannot account for a task's own train() loop")
        if not network.task.hook("load_shared"):
            raise ConfigError(_NEEDS_SHARED)
        if settings.delta < MIN_DELTA:
            raise ConfigError(f"delta must be at least {MIN_DELTA:g}")
    if settings.declared == "gap" and not network.task.hook("groups"):
        raise ConfigError("fairfed needs the task's groups(), which `init --sensitive` writes")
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
        self._losses = torch.zeros(())
        """The sum over the last training, which says why that went wrong."""
        self._summed_shares: Sequence[float] = ()

    def use_shares(self, summed: Sequence[float], context: RoundContext) -> None:
        """The classes' shares from a secure sum. Another member could have taken a class out of
        it, so each counts as at least this member's own part of it."""
        self._summed_shares = ()
        if summed and (classes := self.local_data.train.classes) is not None:
            own = np.bincount(classes[classes >= 0], minlength=len(summed))[: len(summed)] + 1
            least = own / own.sum() * context.weight / sum(context.weights)
            self._summed_shares = np.maximum(summed, least).tolist()

    def objective(self, round: int, training: bool = False) -> Objective:
        """For this member's own samples."""
        settings, train = self.settings, self.local_data.train
        shares = (settings.class_shares or self._summed_shares) if settings.label_prior else ()
        if shares and train.classes is not None:
            return Objective(self.network, train.classes, shares, training, round=round)
        return self.plain_objective(round)

    def plain_objective(self, round: int) -> Objective:
        """The shared set decides what float targets are, so that private data cannot."""
        train, _, shared = self.local_data
        return plain_objective(self.network, self.settings, shared or train, round)

    def check_privacy(self, round: int = 1) -> SampleGradients:
        """Raises unless DP-SGD can bound what one sample does to this model."""
        if (shared := self.local_data.shared) is None:
            raise ConfigError(_NEEDS_SHARED)
        with self.task.running("a test of its privacy"):
            return SampleGradients(self.plain_objective(round), shared)

    def update(self, base: Model, seed: int, context: RoundContext = ALONE) -> bytes:
        schema, trained = self.network.schema, self.train(base.tensors, seed, context)
        try:
            check_finite(trained, base.tensors)
        except MalformedError as error:
            cause = (
                "the training loss is NaN" if self._losses.isnan() else f"after training, {error}"
            )
            raise DivergedError(
                f"round {context.round}: {cause}, so nothing is submitted; look for a division "
                "by zero in the loss, NaN in the data, or too high a learning_rate"
            ) from None
        if self.layout.lossy:
            return with_feedback(schema, base.tensors, trained, self.layout, context)
        return encode_update(schema, base.tensors, trained, self.layout)

    def train(self, start: Tensors, seed: int, context: RoundContext = ALONE) -> Tensors:
        network, settings = self.network, self.settings
        if settings.trees:
            rows = Rows.of(self.local_data.train)
            return boost_alone(Ensemble.read(start), rows, settings, context.round, seed).tensors
        seed_everything(seed)
        network.write(start)
        network.module.train()
        network.module.zero_grad()
        epoch = Epoch(
            network, self.local_data.train, settings.batch_size, np.random.default_rng(seed)
        )
        self._losses = torch.zeros(())
        with self.task.running("training"):
            if settings.epsilon:
                return self._train_privately(start, context)
            loss = partial(self._loss, self.objective(context.round, training=True))
            if settings.methods:
                self._train_by_methods(start, epoch, loss, context)
            else:
                self._run(epoch, loss, context.round)
            if update_buffers := self.task.hook("update_buffers"):
                update_buffers(network.module, epoch)
        return network.read(network.schema.exchanged)

    def _loss(self, objective: Objective, batch: object, maps: LogitMaps = ()) -> torch.Tensor:
        with (
            torch.autocast(self.network.device.type, torch.bfloat16)
            if self.mixed_precision
            else nullcontext()
        ):
            loss = objective(batch, maps)
        self._losses = self._losses + loss.detach().sum()
        return loss

    @torch.no_grad()
    def _mean_loss(self, round: int) -> float:
        objective, samples = self.plain_objective(round), self.local_data.train
        self.network.module.eval()
        losses = map_batches(
            lambda batch, size: float(objective(batch)) * size,
            self.network,
            samples,
            self.settings.eval_batch_size,
        )
        self.network.module.train()
        return sum(losses) / len(samples)

    def _run(self, epoch: Epoch, loss: Callable[[object], torch.Tensor], round: int) -> None:
        if (custom := self.task.hook("train", round)) is not None:
            custom(self.network.module, epoch, loss)
            return
        step = self._optimizer_step(round)

        def learn(batch: object) -> None:
            torch.autograd.backward(loss(batch))
            if most := self.settings.gradient_clip:
                torch.nn.utils.clip_grad_norm_(self.network.parameters, most)
            step()

        for _ in range(self.settings.epochs):
            epoch.run(learn)

    def _train_by_methods(
        self,
        start: Tensors,
        epoch: Epoch,
        plain: Callable[..., torch.Tensor],
        context: RoundContext,
    ) -> None:
        """The first method named is the outermost."""
        network = self.network
        names = (spec.name for spec in network.schema.parameters)
        parameters: Named = dict(zip(names, network.parameters, strict=True))
        base = {name: to_torch(array).to(network.device) for name, array in start.items()}
        kept = load_kept(context.state_file, network.device)
        local = LocalRound(
            network.module, parameters, base, epoch.samples, self.settings, context, kept
        )

        local.groups = self.task.hook("groups")
        local.mean_loss = partial(self._mean_loss, context.round)

        def loss(batch: object) -> torch.Tensor:
            local.steps, local.batch = local.steps + 1, batch
            return sum((one() for one in local.penalties), plain(batch, local.logit_maps))

        train = partial(self._run, epoch, loss, context.round)
        for method in reversed(self.settings.methods):
            train = partial(METHODS.load(method, self.task), local, train)
        train()
        save_kept(context.state_file, kept)

    def _train_privately(self, start: Tensors, context: RoundContext) -> Tensors:
        network, samples = self.network, self.local_data.train
        budget = privacy.Budget(self.settings, len(samples))
        budget.require(context.submitted)
        gradients, optimizer = self.check_privacy(context.round), self._optimizer(context.round)
        privacy.train_privately(gradients, samples, optimizer, self.settings)
        if context.state_file:
            log.info("with this update, ε is %.2f", budget.spent(context.submitted + 1))
        return {**start, **network.read(network.schema.parameters)}  # Buffers get no noise.

    def _optimizer(self, round: int) -> torch.optim.Optimizer:
        if (custom := self.task.hook("build_optimizer", round)) is not None:
            built: torch.optim.Optimizer = custom(self.network.parameters)
            return built
        kinds = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}
        kind: Callable[..., torch.optim.Optimizer] = kinds[self.settings.optimizer]
        return kind(self.network.parameters, lr=self.settings.rate_in(round))

    def _optimizer_step(self, round: int) -> Callable[[], None]:
        if self.settings.optimizer == "sgd" and self.task.hook("build_optimizer") is None:
            return partial(_sgd_step, self.network.parameters, self.settings.rate_in(round))
        optimizer = self._optimizer(round)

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
