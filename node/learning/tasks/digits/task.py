"""8×8 handwritten digits (UCI, E. Alpaydin and C. Kaynak).

Each row of assets/digits.csv.gz has 64 pixels from 0 to 16, and the digit. The data are the test
set of "Optical Recognition of Handwritten Digits", under CC BY 4.0.
"""

from pathlib import Path

import numpy as np
import torch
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
    table = np.loadtxt(Path(__file__).parent / "assets" / "digits.csv.gz", np.int64, delimiter=",")
    pixels, labels = table[:, :-1], table[:, -1]
    rows = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))[part]
    return TensorDataset(torch.tensor(pixels).float()[rows] / 8 - 0.6, torch.tensor(labels)[rows])
