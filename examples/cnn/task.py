"""A small convolutional network with BatchNorm.

    fedledger devnet --task examples/cnn

Without --data it uses scikit-learn's 8×8 digits. With it, it reads a .npz file with the arrays
`images` (N×H×W, from 0 to 1) and `labels` (0 to 9).
"""

import numpy as np
import torch
from sklearn.datasets import load_digits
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
        digits = load_digits()
        images, labels = digits.images / 16, digits.target
    else:
        arrays = np.load(path)
        images, labels = arrays["images"], arrays["labels"]
    return TensorDataset(torch.tensor(images).float().unsqueeze(1), torch.tensor(labels).long())
