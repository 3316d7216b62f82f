"""A part of Fashion-MNIST with ResNet-18: 11 million parameters, and GroupNorm as is usual in
federated learning. With all samples, a round on two cores would take minutes."""

from itertools import pairwise, starmap

from torch import nn
from torch.utils.data import TensorDataset

from node.learning.tasks.fashion_mnist import task as fashion

load_shared = fashion.load_shared


def load_data(path):
    return TensorDataset(*fashion.load_data(path)[:10_000])


def load_test(path):
    return TensorDataset(*fashion.load_test(path)[:1000])


def convolution(inputs, outputs, size, stride):
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(layer, nn.GroupNorm(2, outputs))


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        first, second = convolution(inputs, outputs, 3, stride), convolution(outputs, outputs, 3, 1)
        self.long = nn.Sequential(first, nn.ReLU(), second)
        self.short = convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, inputs):
        return (self.long(inputs) + self.short(inputs)).relu()


def build_model():
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    return nn.Sequential(
        *(convolution(1, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)),
        *starmap(Block, pairwise(widths)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10)),
    )
