"""The number that a member declares of itself. The settings say which."""

import numpy as np

from incentives.selectors.divfl import BITS
from node.learning.aggregation.aggregators.fairfed import NO_GAP
from node.learning.evaluation import evaluate_holdout
from node.learning.evaluation.groups import guesses_by_group
from node.learning.model.codec import Model
from node.learning.model.sketch import sketch
from node.learning.training.learner import Learner
from node.learning.valuation.game import UpdatePath


def declared_figure(learner: Learner, base: Model, round: int) -> float:
    match learner.settings.declared:
        case "gap":
            return _gap(learner, base)
        case "signs":
            return _signs(learner, base, round)
    return evaluate_holdout(learner, base.tensors, round, with_metrics=False).loss or 0.0


def _gap(learner: Learner, base: Model) -> float:
    """The first group's share of class 1 that is recognised, less the other groups'."""
    learner.network.write(base.tensors)
    found = guesses_by_group(
        learner.network, learner.local_data[:2], learner.settings.eval_batch_size
    )
    guesses, targets, groups = np.zeros((3, 0)) if found is None else found
    first, others = (guesses[(targets == 1) & one] == 1 for one in (groups == 0, groups > 0))
    return NO_GAP + float(first.mean() - others.mean()) if len(first) and len(others) else 0.0


def _signs(learner: Learner, base: Model, round: int) -> float:
    means = (learner.plain_objective(round), learner.local_data.holdout)
    path = UpdatePath(learner.network, base, [], [])
    with (
        learner.task.running("scoring"),
        path.game(*means, learner.settings.eval_batch_size) as game,
    ):
        sums = sketch(game.base_gradient(), width=BITS)
    return float(sum(1 << place for place in np.flatnonzero(sums > 0).tolist()))
