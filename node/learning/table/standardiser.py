"""A table model's first layer, which rescales each number by statistics over all sites.

A task's own scales come from one site's file. This layer's buffers correct them. After each round's
training a site moves them towards its own rows, and the federation averages them as it does any
buffer. So they settle near the sites' common mean and spread, and clipping bounds each site's say.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from node.learning.table.columns import MAX_DEVIATIONS

NORMAL_SQUARE = 0.84
"""The mean square of standard normal values, once they are compressed."""
LEAST_LOG_SCALE = -1.0
"""A count that is 0 at most sites would otherwise shrink its scale for ever."""


class Standardiser(torch.nn.Module):
    centre: Tensor
    log_scale: Tensor
    places: Tensor

    def __init__(self, places: Sequence[int]) -> None:
        """Of the numbers among the inputs. Each is followed by its flag for a missing value."""
        super().__init__()
        self.register_buffer("places", torch.tensor(places, dtype=torch.long), persistent=False)
        if places:
            self.register_buffer("centre", torch.zeros(len(places)))
            self.register_buffer("log_scale", torch.zeros(len(places)))

    def forward(self, inputs: Tensor) -> Tensor:
        if not len(self.places):
            return inputs
        standard = (2 * (inputs[:, self.places] / 2).sinh() - self.centre) / self.log_scale.exp()
        values = (2 * (standard / 2).asinh()).clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS)
        values = values * (1 - inputs[:, self.places + 1])
        return inputs.index_copy(1, self.places, values.to(inputs.dtype))

    @torch.no_grad()
    def refit(self, batches: Iterable[Sequence[Tensor]]) -> None:
        if not len(self.places):
            return
        sums = self.centre.new_zeros(3, len(self.places))
        for inputs, _ in batches:
            values = self(inputs)[:, self.places]
            sums += torch.stack([1 - inputs[:, self.places + 1], values, values.square()]).sum(1)
        count, mean, square = sums[0], *(sums[1:] / sums[0].clamp(min=1))
        ratio = (square / NORMAL_SQUARE).where(count > 0, 1)
        self.centre += mean * self.log_scale.exp()
        self.log_scale += (ratio - 1).where(ratio < 1, ratio.log()) / 2
        self.log_scale.clamp_(min=LEAST_LOG_SCALE)
