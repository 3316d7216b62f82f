"""The gradients against which secret updates are scored.

Each is flat, and divided by the base model's loss, since a score is a part of that loss.
"""

import numpy as np

from incentives.shapley import quadrature
from node.learning.data.samples import Samples
from node.learning.model.codec import Model, Update
from node.learning.model.network import seed_everything
from node.learning.model.schema import Joined, Readable
from node.learning.training.learner import Learner
from node.learning.training.objective import Objective
from node.learning.valuation.game import UpdatePath

POINTS = 2
"""Fixed, since every validator must get the same gradient."""


def shared_gradient(
    learner: Learner, shared: Samples, base: Model, round: int, step: Update
) -> Readable:
    """The shared set's mean gradient along the step."""
    return _gradient(learner, learner.plain_objective(round), shared, base, [step])


def holdout_gradient(learner: Learner, base: Model, round: int) -> Readable:
    """At the base model. It is needed only where the task has no shared set."""
    _, holdout, shared = learner.local_data
    if shared is not None:
        return np.zeros(0, np.float32)
    return _gradient(learner, learner.objective(round), holdout, base, [])


def _gradient(
    learner: Learner,
    objective: Objective,
    samples: Samples,
    base: Model,
    steps: list[Update],
) -> Readable:
    seed_everything(0)
    path = UpdatePath(learner.network, base, steps, [1] * len(steps))
    with (
        learner.task.running("scoring"),
        path.game(objective, samples, learner.settings.eval_batch_size) as game,
    ):
        found = game.gradient(*quadrature(POINTS)) if steps else game.base_gradient()
    with np.errstate(all="ignore"):
        for part in found.values():
            part /= abs(game.start)
            np.nan_to_num(part, copy=False, posinf=0, neginf=0)
    return Joined(found.values())
