"""A model's guesses beside each sample's class and group."""

from collections.abc import Sequence

import numpy as np
import torch

from node.learning.data.batches import map_batches
from node.learning.data.samples import Samples
from node.learning.model.network import Network
from node.learning.model.schema import Array
from node.learning.training.objective import Objective


@torch.no_grad()
def guesses_by_group(network: Network, sets: Sequence[Samples], size: int) -> Array | None:
    """Three rows. None unless the task has groups and classes."""
    if (groups := network.task.hook("groups")) is None or any(s.classes is None for s in sets):
        return None
    objective, columns = Objective(network), []

    def note(batch: object, _: int) -> None:
        output, target = objective.predict(batch)
        if prediction := objective.interpret(output, target):
            parts = (prediction.guesses, target, groups(batch))
            columns.append([one.flatten().long().cpu().numpy() for one in parts])

    network.module.eval()
    with network.task.running("groups()"):
        for samples in sets:
            map_batches(note, network, samples, size)
    return np.hstack(columns) if columns else None
