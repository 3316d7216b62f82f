"""One parameter's gradients for several samples, a row each, in the forms that they are kept in."""

from typing import NamedTuple

import torch
from torch import Tensor


class Whole(NamedTuple):
    rows: Tensor

    @classmethod
    def of(cls, gradients: Tensor) -> Whole:
        return cls(_flat(gradients))

    def norms(self) -> Tensor:
        norms: Tensor = self.rows.norm(dim=1)
        return norms

    def finite(self) -> Whole:
        return Whole(self.rows.nan_to_num(0, 0, 0))

    def weighted_sum(self, factors: Tensor) -> Tensor:
        return factors @ self.rows


class Outer(NamedTuple):
    """Of a linear layer's weight. A sample's gradient is the outer product of the layer's error and
    its input, and need not be written out (Goodfellow, 2015)."""

    errors: Tensor
    inputs: Tensor

    @classmethod
    def of(cls, errors: Tensor, inputs: Tensor) -> Outer:
        return cls(_flat(errors), _flat(inputs))

    def norms(self) -> Tensor:
        """In float32, one factor's squares could underflow where the product's do not."""
        errors, inputs = (one.cpu().double().norm(dim=1) for one in self)
        return torch.mul(errors, inputs).to(self.errors)

    def finite(self) -> Outer:
        return Outer._make(one.nan_to_num(0, 0, 0) for one in self)

    def weighted_sum(self, factors: Tensor) -> Tensor:
        return (factors[:, None] * self.errors).T @ self.inputs

    def equals(self, whole: Whole) -> bool:
        """Gradients that are all zero prove nothing."""
        product, norms = _flat(self.errors[:, :, None] * self.inputs[:, None]), whole.norms()
        return bool(norms.any() and ((product - whole.rows).norm(dim=1) <= 1e-5 * norms).all())


type SampleRows = Whole | Outer


def clipped_sums(parts: list[SampleRows], bound: float) -> list[Tensor]:
    """Each parameter's sum over the samples, whose gradients are first clipped as a whole."""
    norms = torch.stack([part.norms() for part in parts]).norm(dim=0)
    factors = (bound / norms).clamp(max=1).nan_to_num(0)
    if not norms.isfinite().all():  # Such a sample counts as zero, or it would show.
        parts = [part.finite() for part in parts]
    return [part.weighted_sum(factors) for part in parts]


def _flat(rows: Tensor) -> Tensor:
    return rows.reshape(len(rows), -1).float()
