"""One member's training in one round, as a local method sees it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from torch import Tensor

from node.config.settings import Settings
from node.errors import ConfigError
from node.learning.data.samples import Samples
from p2p.files import write_atomic

KEPT_VERSION = "1"
PERSONAL = "personal"

Train = Callable[[], None]
"""Runs the round's epochs on the model as it stands."""
Named = dict[str, Tensor]


class RoundContext(NamedTuple):
    """Where a member stands, as the chain has it."""

    round: int = 1
    weight: int = 1
    weights: Sequence[int] = (1,)
    """Of all who train in this round."""
    submitted: int = 0
    """Its updates so far."""
    state_file: Path | None = None
    """The file that keeps its private tensors between rounds."""
    proof: bytes = b""
    """Its secret signature, from which its watermark follows."""


@dataclass
class LocalRound:
    model: torch.nn.Module
    parameters: Named
    """The model's trainable ones."""
    start: Named
    """The base model's parameters and buffers. Do not change them."""
    samples: Samples
    settings: Settings
    context: RoundContext
    kept: dict[str, Named]
    """Stays with this member. Tensors under "personal" replace the federation's in its model."""
    penalties: list[Callable[[], Tensor]] = field(default_factory=list)
    """Are added to each batch's loss."""
    logit_maps: list[Callable[[Tensor], Tensor]] = field(default_factory=list)
    """Are applied before the cross-entropy."""
    steps: int = 0
    batch: Any = None
    """The one whose loss is being taken."""
    groups: Callable[[Any], Tensor] | None = None
    """The task's hook."""
    mean_loss: Callable[[], float] = float
    """Of the model as it stands, on the member's samples."""

    def read(self, names: Collection[str]) -> Named:
        state = self.model.state_dict()
        return {name: state[name].clone() for name in names}

    def write(self, tensors: Mapping[str, Tensor]) -> None:
        state = self.model.state_dict()
        for name, tensor in tensors.items():
            state[name].copy_(tensor)

    def distance(self) -> Tensor:
        """Squared, from the base model."""
        parts = [(own - self.start[name]).square().sum() for name, own in self.parameters.items()]
        return torch.stack(parts).sum()

    def inner_product(self, other: Named) -> Tensor:
        """Of the parameters with those tensors."""
        parts = [(own * other[name]).sum() for name, own in self.parameters.items()]
        return torch.stack(parts).sum()

    def scale_change(self, factor: float) -> None:
        now = self.read(self.parameters)
        self.write({name: self.start[name].lerp(own, factor) for name, own in now.items()})

    def last_linear(self) -> torch.nn.Linear:
        trained = {*map(id, self.parameters.values())}
        for layer in reversed([*self.model.modules()]):
            if isinstance(layer, torch.nn.Linear) and id(layer.weight) in trained:
                return layer
        raise ConfigError("this method needs a model with a trainable nn.Linear")

    def names_in(self, layers: Collection[torch.nn.Module]) -> list[str]:
        """Of those layers' tensors that travel."""
        own = {id(one) for layer in layers for one in (*layer.parameters(), *layer.buffers())}
        state = self.model.state_dict(keep_vars=True)
        return [name for name in self.start if id(state[name]) in own]

    @contextmanager
    def personal(self, names: Collection[str]) -> Iterator[None]:
        """Inside, the model has the member's own values of these tensors; after, as before."""
        before, own = self.read(names), self.kept.setdefault(PERSONAL, {})
        self.write({name: own.get(name, self.start[name]) for name in names})
        yield
        own |= self.read(names)
        self.write(before)

    @contextmanager
    def frozen(self, names: Collection[str]) -> Iterator[None]:
        for name in names:
            self.parameters[name].requires_grad_(False)
        try:
            yield
        finally:
            for name in names:
                self.parameters[name].requires_grad_(True)


def load_kept(state_file: Path | None, device: torch.device) -> dict[str, Named]:
    kept: dict[str, Named] = {}
    if state_file is not None and state_file.exists():
        try:
            stored = safetensors.torch.load(state_file.read_bytes())
        except safetensors.SafetensorError as error:
            raise ConfigError(f"{state_file} is damaged ({error}); restore or delete it") from None
        for key, tensor in stored.items():
            group, _, name = key.partition("/")
            kept.setdefault(group, {})[name] = tensor.to(device)
    return kept


def save_kept(state_file: Path | None, kept: Mapping[str, Named]) -> None:
    flat = {
        f"{group}/{name}": tensor.detach().to("cpu", copy=True).contiguous()
        for group, tensors in kept.items()
        for name, tensor in tensors.items()
    }
    if state_file is not None and flat:
        write_atomic(state_file, safetensors.torch.save(flat, {"version": KEPT_VERSION}))
