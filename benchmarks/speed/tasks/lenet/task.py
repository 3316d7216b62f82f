"""Fashion-MNIST with LeNet-5."""

from torch import nn

from node.learning.tasks.fashion_mnist.task import load_data, load_shared, load_test

__all__ = ["build_model", "load_data", "load_shared", "load_test"]


def build_model():
    return nn.Sequential(
        *(nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)),
    )
