"""Did joining help? The federation's model against one trained on this member's data alone."""

from pydantic import BaseModel

from node.learning.evaluation import evaluate_holdout
from node.learning.model.schema import Tensors
from node.learning.training.learner import Learner
from node.learning.training.local_round import RoundContext


class Measure(BaseModel):
    loss: float | None
    metric: float | None
    """The first of `metrics`."""
    metrics: dict[str, float | None] = {}


class Benefit(BaseModel):
    """For the operator only: it is never sent, served or put on the chain."""

    version: int = 1
    rounds: int
    holdout_samples: int
    federated: Measure
    alone: Measure
    """The best of as many rounds alone, by hold-out loss, which flatters it slightly."""


def compare(learner: Learner, first: Tensors, final: Tensors, rounds: int) -> Benefit:
    def measure(tensors: Tensors) -> Measure:
        found = evaluate_holdout(learner, tensors, rounds)
        return Measure(metric=found.value, **found._asdict())

    settings = learner.settings.model_copy(
        update={"label_prior": False, "methods": (), "epsilon": 0}
    )
    loner = Learner(learner.network, settings, learner.local_data, learner.mixed_precision)
    tensors, best = first, measure(first)
    for seed in range(rounds):
        tensors = loner.train(tensors, seed, RoundContext(seed + 1))
        now = measure(tensors)
        if now.loss is not None and (best.loss is None or now.loss < best.loss):
            best = now
    samples = len(learner.local_data.holdout)
    return Benefit(rounds=rounds, holdout_samples=samples, federated=measure(final), alone=best)
