"""What a devnet's last model is worth to each peer, and how fair the run was."""

from collections import Counter
from contextlib import suppress
from statistics import fmean, pstdev

import numpy as np
import torch

from devnet.peer_specs import PeerSpecs
from devnet.report import Fairness
from devnet.workers.worker import journal_folder
from incentives.fairness import correlation, jain, opportunity_gaps, worst_decile
from incentives.scores import Median
from node.chain.ledger import Ledger
from node.errors import TaskError
from node.export.personal import write_personal
from node.learning.data.samples import Samples
from node.learning.evaluation import evaluate_holdout
from node.learning.model.network import Network
from node.learning.model.schema import Tensors
from node.learning.training.learner import Learner
from node.learning.training.objective import Objective
from node.storage.charter import Charter
from node.storage.home import Home
from node.storage.journal import STATE_FILE


def accuracies(
    specs: PeerSpecs, network: Network, charter: Charter, home: Home, final: Tensors
) -> list[float | None]:
    """Each peer's, on its hold-out. A peer's personal model is used, and saved, if it has one."""
    found = []
    for peer in specs.peers:
        learner = Learner(network, specs.settings, peer.local_data)
        state_file = journal_folder(home.folder, peer.name) / STATE_FILE
        path = home.folder / "personal" / f"{peer.name}.safetensors"
        own, accuracy = write_personal(network, charter, final, state_file, path), None
        with suppress(TaskError):  # A metric such as AUC can fail on a small hold-out.
            accuracy = evaluate_holdout(learner, own, specs.settings.rounds).value
        found.append(accuracy)
    network.write(final)
    return found


def fairness(
    ledger: Ledger, by_peer: list[float | None], specs: PeerSpecs, network: Network
) -> Fairness:
    known, points = [one for one in by_peer if one is not None], Counter[int]()
    for round_ in ledger.settled:
        weights = dict(zip(round_.authors, round_.game_weights(round_.authors), strict=True))
        for author, one in round_.findings.items():
            if isinstance(one, Median):
                points[author] += one.shared * weights[author] // sum(weights.values())
    members = ledger.members
    return Fairness(
        accuracy_mean=fmean(known) if known else None,
        accuracy_spread=pstdev(known) if known else None,
        worst_decile=worst_decile(known) if known else None,
        selection=jain([member.submitted for member in members]),
        pay_correlation=correlation([m.rewards for m in members], [points[m.id] for m in members]),
        equal_opportunity=_opportunity(network, specs.test, specs.settings.eval_batch_size),
    )


@torch.no_grad()
def _opportunity(network: Network, test: list[Samples], size: int) -> list[float | None] | None:
    if (groups := network.task.hook("groups")) is None or any(s.classes is None for s in test):
        return None
    objective, rows = Objective(network), []
    network.module.eval()
    with network.task.running("groups()"):
        for batch, _ in (chunk for samples in test for chunk in samples.chunks(size)):
            output, target = objective.predict(batch)
            if (prediction := objective.interpret(output, target)) is None:
                return None
            guess = prediction.guesses
            rows.append(
                [one.flatten().long().cpu().numpy() for one in (guess, target, groups(batch))]
            )
        return opportunity_gaps(*np.hstack(rows))
