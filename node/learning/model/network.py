"""A task's torch module, seen as the named arrays that the protocol moves."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, get_args

import numpy as np
import torch

from node.errors import ConfigError, TaskError
from node.learning.model.schema import (
    Array,
    DtypeName,
    Role,
    Schema,
    Tensors,
    TensorSpec,
    bfloat16,
    digest,
)
from node.learning.tasks.loader import Task


def seed_everything(seed: int) -> None:
    """Seed the generators that a task's code is likely to draw from."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(seed)


class Network:
    def __init__(self, task: Task, seed: int, device: str = "cpu") -> None:
        seed_everything(seed)
        self.task, self.seed = task, seed
        module = task.call("build_model")
        if not isinstance(module, torch.nn.Module):
            kind = type(module).__name__
            raise TaskError(f"build_model() must return a torch.nn.Module, not {kind}")
        self.module: torch.nn.Module = module
        self.schema = _describe(module)
        if not self.schema.parameters:
            raise TaskError("the model has no trainable parameter")
        self.move_to(device)

    def move_to(self, device: str) -> None:
        try:
            self.device = torch.device(device)
            self.module.to(self.device)
        except (RuntimeError, AssertionError, ImportError) as error:
            raise ConfigError(f"cannot use device {device!r}: {error}") from None
        state = self.module.state_dict(keep_vars=True)
        self.parameters: list[torch.Tensor] = [state[spec.name] for spec in self.schema.parameters]

    def read(self, specs: list[TensorSpec]) -> dict[str, Array]:
        state = self.module.state_dict()
        for spec in specs:
            _check_shape(spec.name, state[spec.name], spec.shape)
        return {spec.name: to_numpy(state[spec.name]) for spec in specs}

    def share_weights(self, other: Network) -> None:
        """Keep the parameters in `other`'s memory. Each use begins by writing those it needs."""
        for own, theirs in zip(self.module.parameters(), other.module.parameters(), strict=True):
            own.data = theirs.data
        self.move_to(str(other.device))

    def frozen_digest(self) -> bytes:
        return digest(self.schema.frozen, self.read(self.schema.frozen))

    def write(self, tensors: Tensors) -> None:
        state = self.module.state_dict()
        for name, array in tensors.items():
            _check_shape(name, state[name], array.shape)
            state[name].copy_(to_torch(array))

    def gradient(self) -> dict[str, Array]:
        """Views that hold until the next backward pass, unless the gradients are first cleared."""
        return {
            spec.name: (torch.zeros_like(p) if p.grad is None else p.grad.to_dense())
            .float()
            .cpu()
            .numpy()
            for spec, p in zip(self.schema.parameters, self.parameters, strict=True)
        }

    @contextmanager
    def judging(self, batch_statistics: bool) -> Iterator[None]:
        """Eval mode, except that BatchNorm uses each batch's statistics if it does in training.

        The base model's running statistics do not fit the moved weights, so under them honest
        updates look harmful. The updates' own statistics are their authors' word, and are not used.
        """
        layers = [layer for layer in self.module.train().modules() if layer.training]
        self.module.eval()
        for layer in layers:
            if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm):
                layer.train(batch_statistics)
        # cuDNN's recurrent layers refuse a backward pass in eval mode.
        recurrent = any(isinstance(layer, torch.nn.RNNBase) for layer in self.module.modules())
        with torch.backends.cudnn.flags(enabled=not recurrent):
            yield
        self.module.zero_grad()  # As large as the model.


def to_numpy(tensor: torch.Tensor) -> Array:
    copy = tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
    if copy.dtype == torch.bfloat16:
        return np.asarray(copy.view(torch.int16).numpy().view(bfloat16()))
    return copy.numpy()


def to_torch(array: Array) -> torch.Tensor:
    """For reading only: it shares the array's memory where torch allows."""
    array = np.require(array, requirements=["W", "A", "C"])
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _check_shape(name: str, tensor: torch.Tensor, shape: tuple[int, ...]) -> None:
    if tensor.shape != shape:
        raise TaskError(
            f"the model's {name} changed its shape from {shape} to {tuple(tensor.shape)} as it "
            "ran; pass one batch through the model in build_model(), so that it starts at full size"
        )


def _describe(module: torch.nn.Module) -> Schema:
    tied: dict[int, list[str]] = {}
    state: dict[str, Any] = module.state_dict(keep_vars=True)
    for name, tensor in sorted(state.items()):
        if not isinstance(tensor, torch.Tensor) or torch.nn.parameter.is_lazy(tensor):
            raise TaskError(
                f"the model's {name} is not a ready tensor; run lazy layers once in build_model()"
            )
        tied.setdefault(id(tensor), []).append(name)
    specs = []
    for name, *aliases in tied.values():
        tensor = state[name]
        dtype: Any = str(tensor.dtype).removeprefix("torch.")
        if dtype not in get_args(DtypeName):
            raise TaskError(f"the model's {name} has type {dtype}, which cannot be federated")
        role: Role = "buffer"
        if isinstance(tensor, torch.nn.Parameter):
            role = "parameter" if tensor.requires_grad else "frozen"
        shape = tuple(tensor.shape)
        specs.append(
            TensorSpec(name=name, dtype=dtype, shape=shape, role=role, aliases=tuple(aliases))
        )
    return Schema(tensors=tuple(specs))
