"""Fashion-MNIST in slices. A site's file has its first row, its number of rows, and its kind:
1 swaps the names of each pair of classes, and 2 has its images transposed."""

from torch.utils.data import TensorDataset

import fedledger
from node.learning.tasks.fashion_mnist import task


def build_model():
    return fedledger.Clusters(task.build_model, 2)


def load_data(path):
    first, count, kind = map(int, path.read_text().split())
    images, labels = task.load_data(None)[first : first + count]
    return TensorDataset(images.mT.contiguous() if kind == 2 else images, labels ^ kind % 2)
