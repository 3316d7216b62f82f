"""The gradients against which secret updates are scored, each as one flat array."""

from collections.abc import Callable

import numpy as np

from incentives.shapley import quadrature
from node.learning.data.samples import Samples
from node.learning.model.codec import Model, Update
from node.learning.model.network import seed_everything
from node.learning.model.schema import Array
from node.learning.training.learner import Learner
from node.learning.training.objective import Objective
from node.learning.valuation.game import UpdatePath

POINTS = 4


def shared_gradient(
    learner: Learner, base: Model, round: int
) -> Callable[[Update], tuple[Array, float]]:
    """For a step, the shared set's mean gradient along it, and the base model's loss."""

    def along(step: Update) -> tuple[Array, float]:
        if (shared := learner.local_data.shared) is None:  # No hold-out had any gradient.
            return np.zeros(sum(s.size for s in learner.network.schema.parameters), np.float32), 0.0
        return _gradient(learner, learner.plain_objective(round), shared, base, [step], POINTS)

    return along


def holdout_gradient(learner: Learner, base: Model, round: int) -> tuple[Array, float]:
    """At the base model, with its loss. It is needed only where the task has no shared set."""
    _, holdout, shared = learner.local_data
    if shared is not None:
        return np.zeros(0, np.float32), 0.0
    return _gradient(learner, learner.objective(round), holdout, base, [], 1)


def _gradient(
    learner: Learner,
    objective: Objective,
    samples: Samples,
    base: Model,
    steps: list[Update],
    points: int,
) -> tuple[Array, float]:
    seed_everything(0)
    path = UpdatePath(learner.network, base, steps, [1] * len(steps))
    with (
        learner.task.running("scoring"),
        path.game(objective, samples, learner.settings.eval_batch_size) as game,
    ):
        parts = [part.ravel() for part in game.gradient(*quadrature(points)).values()]
        gradient = np.nan_to_num(np.concatenate(parts), copy=False, posinf=0, neginf=0)
    return gradient, float(np.nan_to_num(abs(game.start), posinf=0))
