"""Fashion-MNIST (Zalando Research) from its IDX files, with a 784-200-200-10 MLP."""

import gzip
import struct
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.utils.data import TensorDataset

from node.errors import DataError

DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
SHARED = 1000
MEAN, DEVIATION = 72.9, 90.0
MAX_IMAGES = 1_000_000


def build_model() -> nn.Module:
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(784, 200),
        nn.ReLU(),
        nn.Linear(200, 200),
        nn.ReLU(),
        nn.Linear(200, 10),
    )


def load_test(path: Path | None) -> TensorDataset:
    return _load(path, "t10k")


def load_shared(path: Path | None) -> TensorDataset:
    return TensorDataset(*_load(path, "train")[:SHARED])


def load_data(path: Path | None) -> TensorDataset:
    return TensorDataset(*_load(path, "train")[SHARED:])


@cache
def _load(path: Path | None, split: str) -> TensorDataset:
    folder = path or DEBIAN_FOLDER
    images = _read_idx(folder, f"{split}-images", (28, 28))
    labels = _read_idx(folder, f"{split}-labels", ())
    if len(images) != len(labels):
        raise DataError(f"{folder} has {len(images)} {split} images but {len(labels)} labels")
    pixels = torch.from_numpy(np.subtract(images, MEAN, dtype=np.float32)).div_(DEVIATION)
    return TensorDataset(pixels.unsqueeze(1), torch.from_numpy(labels.astype(np.int64)))


def _read_idx(folder: Path, stem: str, item: tuple[int, ...]) -> NDArray[np.uint8]:
    name = f"{stem}-idx{len(item) + 1}-ubyte"
    # Unpacking tools drop the ".gz", and some write "images.idx3" for "images-idx3".
    pattern = name.replace("-idx", "[-.]idx")
    found = sorted(
        path
        for path in folder.glob("*")
        if path.is_file() and any(Path(path.name.lower()).match(pattern + e) for e in ("", ".gz"))
    )
    if not found:
        raise DataError(
            f"no {name}[.gz] in {folder}; give Fashion-MNIST's folder with --data, "
            "or install Debian's dataset-fashion-mnist"
        )
    path = found[0]
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            magic, count, *shape = struct.unpack(f">{len(item) + 2}I", file.read(4 * len(item) + 8))
            if magic != 0x801 + len(item) or tuple(shape) != item or count > MAX_IMAGES:
                raise ValueError("its header is not that of Fashion-MNIST")
            data = file.read(count * int(np.prod(item)))
        return np.frombuffer(data, np.uint8).reshape(count, *item)
    except (OSError, EOFError, ValueError, struct.error, zlib.error) as error:
        raise DataError(f"{path} is damaged or not an IDX file: {error}") from None
