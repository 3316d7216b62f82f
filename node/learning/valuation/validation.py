"""A validator's marks for a round's updates: first the screens, then the game."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from incentives.scores import Mark, Refusal, Score, to_points
from incentives.shapley import Vector
from node.config.choices import CONTRIBUTION_METRICS
from node.learning.model.codec import Model, State, Update
from node.learning.model.network import seed_everything
from node.learning.screening import MIN_UPDATES, screen
from node.learning.screening.probe import Probe
from node.learning.training.learner import Learner
from node.learning.valuation.game import UpdatePath


class Scoring(NamedTuple):
    """What differs for an audit of an earlier contract."""

    to_points: Callable[[Vector, Vector, float], list[int]] = to_points
    refuses_zero: bool = True
    least_screened: int = MIN_UPDATES


CURRENT = Scoring()


def judge(
    learner: Learner,
    base: State,
    updates: Sequence[Update],
    weights: Sequence[int],
    reputations: Sequence[float] = (),
    round: int = 1,
    scoring: Scoring = CURRENT,
    late: Sequence[bool] = (),
) -> list[Mark]:
    """Refused updates take no part in the game, and so cannot sway the others' scores."""
    _, holdout, shared = learner.local_data
    objective = learner.plain_objective(round) if shared else learner.objective(round)
    size = learner.settings.eval_batch_size
    seed_everything(0)
    with learner.task.running("scoring"):
        probe = Probe(learner.network, objective, shared or holdout, size, shared is not None)
        refusals = screen(
            probe, base, updates, learner.settings.screens, scoring.least_screened, late
        )
    if scoring.refuses_zero and "stale" in learner.settings.screens:
        pairs = zip(refusals, updates, strict=True)
        refusals = [refusal if update.norm else Refusal.STALE for refusal, update in pairs]
    passed = [index for index, refusal in enumerate(refusals) if refusal is None]
    players = [updates[i] for i in passed], [weights[i] for i in passed]
    standing = [reputations[i] for i in passed if reputations]
    scores = iter(score(learner, base.model, *players, standing, round, scoring) if passed else ())
    return [refusal or next(scores) for refusal in refusals]


def score(
    learner: Learner,
    base: Model,
    updates: Sequence[Update],
    weights: Sequence[int],
    reputations: Sequence[float] = (),
    round: int = 1,
    scoring: Scoring = CURRENT,
) -> list[Score]:
    """An auditor has no hold-out. Under differential privacy, it is private data and not used."""
    seed_everything(0)
    update_path = UpdatePath(learner.network, base, updates, weights, reputations)
    how = (
        learner.settings.eval_batch_size,
        CONTRIBUTION_METRICS.load(learner.settings.contribution, learner.task),
    )
    _, holdout, shared = learner.local_data
    games = []
    if holdout and not (shared and learner.settings.epsilon):
        games.append((learner.objective(round), holdout))
    if shared is not None:
        games.append((learner.plain_objective(round), shared))
    with learner.task.running("scoring"):
        results = [update_path.values(objective, samples, *how) for objective, samples in games]
    shares = np.array(update_path.shares)
    points = [scoring.to_points(values, shares, loss) for values, loss in results]
    return [Score(*pair) for pair in zip(points[-1], points[0], strict=True)]
