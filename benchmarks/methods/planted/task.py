"""Fashion-MNIST at sites of 1,000 images. The odd sites swap the names of each pair of classes."""

from torch.utils.data import TensorDataset

import fedledger
from node.learning.tasks.fashion_mnist import task


def build_model():
    return fedledger.Clusters(task.build_model, 2)


def load_data(path):
    site = int(path.stem)
    images, labels = task.load_data(None)[1000 * site : 1000 * (site + 1)]
    return TensorDataset(images, labels ^ site % 2)
