"""Each sample's own gradient, clipped, for a model that is shown to keep samples apart.

Every sample is collated and run as a batch of one, so nothing that a model does with its batch
can let one sample count twice. What is left is a model that remembers samples from one pass to
the next, and that is tested on the model itself, whatever its layers.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call, grad, vmap

from node.errors import ConfigError
from node.learning.data.samples import Samples, to_device
from node.learning.model.network import seed_everything
from node.learning.training.objective import Objective

GRADIENT_BYTES = 12 << 20
"""Gradients are made and clipped in parts of this size, which stay in cache."""
PROBES = 4


class _Loss(torch.nn.Module):
    """The task's hooks call its model directly, so that is put inside what torch.func calls."""

    def __init__(self, objective: Objective) -> None:
        super().__init__()
        self.model = objective.network.module
        self.forward: Callable[[Any], Tensor] = objective.__call__


class SampleGradients:
    def __init__(self, objective: Objective, shared: Samples) -> None:
        """Raises unless the model keeps samples apart. Only the public `shared` set decides."""
        network = self._network = objective.network
        self._objective, self._loss, self.parameters = (
            objective,
            _Loss(objective),
            network.parameters,
        )
        network.module.train()
        probes = shared.split(PROBES, seed=0)[0]
        self._check_forgets(probes)
        self._vectorised = self._can_vectorise(probes)

    def clipped_sum(self, samples: Samples, bound: float) -> list[Tensor]:
        totals = [torch.zeros_like(own, dtype=torch.float32) for own in self.parameters]
        for gradients in self._parts(samples):
            flat = [one.reshape(len(one), -1).float() for one in gradients]
            norms = torch.stack([one.norm(dim=1) for one in flat]).norm(dim=0)
            factors = (bound / norms).clamp(max=1).nan_to_num(0)
            for total, one in zip(totals, flat, strict=True):
                # A sample whose gradient is not finite counts as zero, or it would show.
                finite = one if norms.isfinite().all() else one.nan_to_num(0, 0, 0)
                total += (factors @ finite).view_as(total)
        return totals

    def _parts(self, samples: Samples) -> Iterator[Sequence[Tensor]]:
        if not (self._vectorised and samples.are_tensors):
            return ([one[None] for one in self._alone(samples, row)] for row in samples.rows)
        size = sum(parameter.nbytes for parameter in self.parameters)
        most = max(GRADIENT_BYTES // size, 1) if self._network.device.type == "cpu" else 256
        starts = range(0, len(samples), most)
        return (self._together(samples, samples.rows[at : at + most]) for at in starts)

    def _alone(self, samples: Samples, row: Any) -> list[Tensor]:
        loss = self._objective(self._batch(samples, [row]))
        found = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        return [one.to_dense() for one in found]

    def _together(self, samples: Samples, rows: Any) -> list[Tensor]:
        specs = self._network.schema.parameters
        values = {
            f"model.{s.name}": p.detach() for s, p in zip(specs, self.parameters, strict=True)
        }

        def loss(values: dict[str, Tensor], sample: list[Tensor]) -> Any:
            return functional_call(self._loss, values, ([part[None] for part in sample],))

        each = vmap(grad(loss), (None, 0), randomness="different")
        with warnings.catch_warnings(action="ignore"):  # Of operators that it has to loop over.
            return list(each(values, self._batch(samples, rows)).values())

    def _can_vectorise(self, probes: Samples) -> bool:
        """vmap is many times quicker, but takes only tensors and no branch on their values."""
        try:
            return probes.are_tensors and bool(self._together(probes, probes.rows))
        except RuntimeError:
            return False

    def _check_forgets(self, probes: Samples) -> None:
        """Neither its tensors nor the next gradient may depend on which samples it has seen."""
        module, pairs = self._network.module, np.resize(probes.rows, (2, 2))
        start = {name: one.detach().clone() for name, one in module.named_buffers()}

        def buffers_after(rows: Any) -> dict[str, Tensor]:
            for name, value in start.items():
                module.get_buffer(name).data = value.clone()
            versions = {name: one._version for name, one in module.named_parameters()}
            seed_everything(0)
            self._objective(self._batch(probes, rows))
            for name, parameter in module.named_parameters():
                if parameter._version != versions[name]:
                    raise _refusal(f"it changes its own {name} as it runs")
            return {name: one.detach().clone() for name, one in module.named_buffers()}

        def gradient_after(rows: Any) -> Tensor:
            buffers_after(rows)
            seed_everything(0)
            return torch.cat([one.flatten().float() for one in self._alone(probes, pairs[0, 0])])

        first, second = map(buffers_after, pairs)
        for name in start:
            if not torch.equal(first[name], second[name]):
                raise _refusal(f"it keeps what it has seen in {name}")
        self._check_ignores_batch(probes)
        if not _close(*map(gradient_after, pairs)).all():
            raise _refusal("one sample's gradient depends on the samples before it")

    def _check_ignores_batch(self, probes: Samples) -> None:
        """Such a model would be private here, but trained on something else than it predicts."""
        rows, outputs = np.resize(probes.rows, PROBES), []
        for others in (rows[1:3], rows[2:]):
            seed_everything(0)
            output, _ = self._objective.predict(self._batch(probes, [rows[0], *others]))
            outputs.append(getattr(output, "logits", output))
        if (
            isinstance(outputs[0], Tensor)
            and outputs[0].shape == outputs[1].shape
            and not _close(*outputs).any()
        ):
            raise _refusal("one sample's output depends on the others in its batch")

    def _batch(self, samples: Samples, rows: Any) -> Any:
        return to_device(samples.batch(np.asarray(rows)), self._network.device)


def _close(first: Tensor, second: Tensor) -> Tensor:
    return torch.isclose(first, second, rtol=1e-4, atol=1e-6, equal_nan=True)


def _refusal(reason: str) -> ConfigError:
    return ConfigError(
        f"epsilon cannot be used with this model: {reason}, so one sample could show in the "
        "update. BatchNorm and max_norm do this; GroupNorm and LayerNorm do not"
    )
