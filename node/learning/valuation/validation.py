"""A validator's marks for a round's updates: first the screens, then the game."""

from collections.abc import Sequence

from incentives.scores import Mark, Score, to_points
from node.config.choices import CONTRIBUTION_METRICS
from node.learning.model.codec import Model, State, Update
from node.learning.model.network import seed_everything
from node.learning.screening import screen
from node.learning.screening.probe import Probe
from node.learning.training.learner import Learner
from node.learning.valuation.game import UpdatePath


def judge(
    learner: Learner,
    base: State,
    updates: Sequence[Update],
    weights: Sequence[int],
    reputations: Sequence[float] = (),
    round: int = 1,
) -> list[Mark]:
    """Refused updates take no part in the game, and so cannot sway the others' scores."""
    _, holdout, shared = learner.local_data
    objective = learner.plain_objective(round) if shared else learner.objective(round)
    size = learner.settings.eval_batch_size
    seed_everything(0)
    with learner.task.running("scoring"):
        probe = Probe(learner.network, objective, shared or holdout, size, shared is not None)
        refusals = screen(probe, base, updates, learner.settings.screens)
    passed = [index for index, refusal in enumerate(refusals) if refusal is None]
    players = [updates[i] for i in passed], [weights[i] for i in passed]
    standing = [reputations[i] for i in passed if reputations]
    scores = iter(score(learner, base.model, *players, standing, round) if passed else ())
    return [refusal or next(scores) for refusal in refusals]


def score(
    learner: Learner,
    base: Model,
    updates: Sequence[Update],
    weights: Sequence[int],
    reputations: Sequence[float] = (),
    round: int = 1,
) -> list[Score]:
    """An auditor has no hold-out. Under differential privacy, it is private data and not used."""
    seed_everything(0)
    update_path = UpdatePath(learner.network, base, updates, weights, reputations)
    how = (
        learner.settings.eval_batch_size,
        CONTRIBUTION_METRICS.load(learner.settings.contribution, learner.task),
    )
    (_, holdout, shared), points = learner.local_data, []
    with learner.task.running("scoring"):
        if holdout and not (shared and learner.settings.epsilon):
            points.append(to_points(*update_path.values(learner.objective(round), holdout, *how)))
        if shared is not None:
            points.append(
                to_points(*update_path.values(learner.plain_objective(round), shared, *how))
            )
    return [Score(*pair) for pair in zip(points[-1], points[0], strict=True)]
