"""8×8 handwritten digits (UCI, E. Alpaydin and C. Kaynak), as scikit-learn bundles them."""

from pathlib import Path

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import TensorDataset

from node.errors import DataError

TEST, SHARED = 360, 200


def build_model() -> nn.Module:
    return nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))


def load_test(path: Path | None) -> TensorDataset:
    return _rows(path, slice(TEST))


def load_shared(path: Path | None) -> TensorDataset:
    return _rows(path, slice(TEST, TEST + SHARED))


def load_data(path: Path | None) -> TensorDataset:
    return _rows(path, slice(TEST + SHARED, None))


def _rows(path: Path | None, part: slice) -> TensorDataset:
    if path is not None:
        raise DataError("the digits task brings its own data; drop --data, or name a --task")
    pixels, labels = load_digits(return_X_y=True)
    rows = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))[part]
    return TensorDataset(torch.tensor(pixels).float()[rows] / 8 - 0.6, torch.tensor(labels)[rows])
