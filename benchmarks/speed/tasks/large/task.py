"""A residual network of 100 million parameters, with just enough data to move them."""

import torch
from torch import nn
from torch.utils.data import TensorDataset

WIDTH, DEPTH = 2000, 25


class Residual(nn.Linear):
    def forward(self, inputs):
        return inputs + 0.1 * super().forward(inputs.relu())


def build_model():
    layers = (Residual(WIDTH, WIDTH) for _ in range(DEPTH))
    return nn.Sequential(nn.Linear(4, WIDTH), *layers, nn.Linear(WIDTH, 2))


def load_data(path):
    inputs = torch.randn(360, 4, generator=torch.Generator().manual_seed(0))
    return TensorDataset(inputs, (inputs.sum(1) > 0).long())
