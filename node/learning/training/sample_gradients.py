"""Each sample's own gradient, clipped, for a model that is shown to keep samples apart.

Every sample is collated and run as a batch of one, so nothing that a model does with its batch
can let one sample count twice. What is left is a model that remembers samples from one pass to
the next, and that is tested on the model itself, whatever its layers.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call, grad, vmap
from torch.nn import Linear

from node.errors import ConfigError
from node.learning.data.samples import Samples, to_device
from node.learning.model.network import seed_everything
from node.learning.training.local_round import Named
from node.learning.training.objective import Objective
from node.learning.training.sample_rows import Outer, SampleRows, Whole, clipped_sums

GRADIENT_BYTES = 12 << 20
"""Gradients are made and clipped in parts of this size, which stay in cache."""
MAX_SAMPLES = 256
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
        specs = network.schema.parameters
        self._named = {f"model.{s.name}": p for s, p in zip(specs, self.parameters, strict=True)}
        self._factored: dict[str, Linear] = {}
        self._vectorised = self._try_vectorising(probes)

    def clipped_sum(self, samples: Samples, bound: float) -> list[Tensor]:
        totals = [torch.zeros_like(own, dtype=torch.float32) for own in self.parameters]
        for parts in self._parts(samples):
            for total, added in zip(totals, clipped_sums(parts, bound), strict=True):
                total += added.view_as(total)
        return totals

    def _parts(self, samples: Samples) -> Iterator[list[SampleRows]]:
        if not (self._vectorised and samples.are_tensors):
            for row in samples.rows:
                yield [Whole.of(one[None]) for one in self._alone(samples, row)]
            return
        written = [name for name in self._named if name not in self._factored]
        size = sum(self._named[name].nbytes for name in written) or 1
        is_cpu = self._network.device.type == "cpu"
        most = min(max(GRADIENT_BYTES // size, 1), MAX_SAMPLES) if is_cpu else MAX_SAMPLES
        for at in range(0, len(samples), most):
            rows = samples.rows[at : at + most]
            whole, outer = self._together(samples, rows, written, self._factored)
            yield [whole[name] if name in whole else outer[name] for name in self._named]

    def _alone(self, samples: Samples, row: Any) -> list[Tensor]:
        loss = self._objective(self._batch(samples, [row]))
        found = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        return [one.to_dense() for one in found]

    def _together(
        self, samples: Samples, rows: Any, written: Iterable[str], layers: dict[str, Linear]
    ) -> tuple[dict[str, Whole], dict[str, Outer]]:
        """The gradients of the `written` parameters, and the factors of those `layers`' weights
        that get one row from a sample. A layer's error is the gradient of a shift of its output."""
        values = {name: one.detach() for name, one in self._named.items()}

        def loss(free: Named, shifts: Named, sample: list[Tensor]) -> tuple[Any, Named]:
            inputs: Named = {}

            def shifted(name: str, layer: Any, given: Sequence[Tensor], output: Tensor) -> Tensor:
                if given and given[0].numel() == layer.in_features:
                    inputs[name] = given[0]
                return output + shifts[name]

            with ExitStack() as hooks:
                for name, layer in layers.items():
                    hooks.enter_context(layer.register_forward_hook(partial(shifted, name)))
                batch = [part[None] for part in sample]
                return functional_call(self._loss, values | free, (batch,)), inputs

        free = {name: values[name] for name in written}
        shifts = {name: one.weight.new_zeros(one.out_features) for name, one in layers.items()}
        each = vmap(grad(loss, (0, 1), has_aux=True), (None, None, 0), randomness="different")
        with warnings.catch_warnings(action="ignore"):  # Of operators that it has to loop over.
            (gradients, errors), inputs = each(free, shifts, self._batch(samples, rows))
        whole = {name: Whole.of(one) for name, one in gradients.items()}
        return whole, {name: Outer.of(errors[name], one) for name, one in inputs.items()}

    def _try_vectorising(self, probes: Samples) -> bool:
        """vmap is many times quicker, but takes only tensors and no branch on their values.

        Also finds the weights whose gradients are outer products. A tied one's are not.
        """
        if not probes.are_tensors:
            return False
        names = {id(one): name for name, one in self._named.items()}
        layers = {
            names[id(layer.weight)]: layer
            for layer in self._network.module.modules()
            if type(layer) is Linear and id(layer.weight) in names
        }
        try:
            whole, outer = self._together(probes, probes.rows, self._named, layers)
        except RuntimeError:
            return False
        self._factored = {name: layers[name] for name in outer if outer[name].equals(whole[name])}
        return True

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
