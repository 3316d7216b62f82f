"""What one author adds to the federation's totals."""

import logging

import numpy as np

from node.errors import TaskError
from node.learning.evaluation import Summary, summarise_holdout
from node.learning.model.codec import Model
from node.learning.training.learner import Learner
from node.secure.totals import Totals

log = logging.getLogger(__name__)

_NONE = np.zeros(0)


def own_totals(learner: Learner, base: Model, round: int) -> Totals:
    """Under differential privacy there are none, since they would get no noise."""
    settings, found = learner.settings, Summary(0, 0, 0.0, _NONE, 0)
    try:
        if not settings.epsilon:
            found = summarise_holdout(learner, base.tensors, round)
    except TaskError as error:  # A metric that fails is no reason to stop taking part.
        log.warning("round %d: this member's hold-out is not evaluated: %s", round, error)
    shares, is_known = _NONE, settings.class_shares or base.class_shares
    is_wanted = settings.label_prior and not is_known and found.outputs > 1
    if is_wanted and (classes := learner.local_data.train.classes) is not None:
        counts = np.bincount(classes[classes >= 0], minlength=found.outputs)
        shares = counts[: found.outputs] / counts.sum()
    return Totals.of(found.family, found.samples, found.loss, found.figures, shares)
