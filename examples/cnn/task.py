"""A small convolutional network with BatchNorm.

    fedledger devnet --task examples/cnn

Without --data it uses the built-in 8×8 digits. With it, it reads a .npz file with the arrays
`images` (N×H×W, from 0 to 1) and `labels` (0 to 9).
"""

from importlib.resources import files

import numpy as np
import torch
from torch import nn
from torch.utils.data import TensorDataset


def build_model():
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(4),
        nn.Flatten(),
        nn.Linear(32 * 4 * 4, 10),
    )


def load_data(path):
    if path is None:
        rows = np.loadtxt(
            files("node.learning.tasks.digits") / "assets/digits.csv.gz", delimiter=","
        )
        images, labels = rows[:, :-1].reshape(-1, 8, 8) / 16, rows[:, -1]
    else:
        arrays = np.load(path)
        images, labels = arrays["images"], arrays["labels"]
    return TensorDataset(torch.tensor(images).float().unsqueeze(1), torch.tensor(labels).long())
