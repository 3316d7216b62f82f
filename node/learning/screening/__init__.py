"""A validator's reasons to refuse a well-formed update before it is scored.

Each test compares an update with the round's others, so that it has no scale to tune and stays
silent on a task where it cannot tell honest updates from the rest. docs/defences.md explains them.
"""

from collections.abc import Collection, Sequence

import numpy as np

from incentives.scores import Refusal
from node.learning.model.codec import State, Update
from node.learning.screening.novelty import Novelty
from node.learning.screening.probe import Probe
from node.learning.screening.whitened_layer import WhitenedLayer

MIN_UPDATES = 3


def screen(
    probe: Probe,
    base: State,
    updates: Sequence[Update],
    wanted: Collection[str],
    least: int,
    late: Sequence[bool] = (),
) -> list[Refusal | None]:
    """Silent unless at `least` so many updates are not zero. A `late` one was trained on an earlier
    model, so the steps since then explain it even if it is honest."""
    refusals: list[Refusal | None] = [None] * len(updates)
    moving = [index for index, update in enumerate(updates) if update.norm]
    if len(moving) < least or not wanted:
        return refusals
    suspects, reading = [updates[index] for index in moving], probe.read(base.model)
    if reading is None:
        return refusals
    novelty = Novelty(probe.schema, base.memory, suspects, reading.gradients)
    is_timely = [not (late and late[index]) for index in moving]
    tests = {Refusal.STALE: lambda: novelty.stale() & is_timely, Refusal.TWIN: novelty.twins}
    if reading.layer is not None:
        whitened = WhitenedLayer(reading.layer, suspects)
        tests |= {Refusal.MEMORISED: whitened.memorised, Refusal.FOREIGN: whitened.foreign}
    for refusal, test in tests.items():
        for position in np.flatnonzero(test()) if refusal.name.lower() in wanted else ():
            refusals[moving[position]] = refusals[moving[position]] or refusal
    return refusals
