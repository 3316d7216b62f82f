"""What a devnet's last model is worth to each peer, and how fair the run was."""

from collections import Counter
from contextlib import suppress
from statistics import fmean, pstdev

from devnet.peer_specs import PeerSpecs
from devnet.report import Fairness
from devnet.workers.worker import journal_folder
from incentives.fairness import correlation, jain, opportunity_gaps, worst_decile
from incentives.scores import Median
from node.chain.ledger import Ledger
from node.errors import TaskError
from node.export.personal import write_personal
from node.learning.evaluation import evaluate_holdout
from node.learning.evaluation.groups import guesses_by_group
from node.learning.model.network import Network
from node.learning.model.schema import Tensors
from node.learning.training.learner import Learner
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
    members, grouped = (
        ledger.members,
        guesses_by_group(network, specs.test, specs.settings.eval_batch_size),
    )
    return Fairness(
        accuracy_mean=fmean(known) if known else None,
        accuracy_spread=pstdev(known) if known else None,
        worst_decile=worst_decile(known) if known else None,
        selection=jain([member.submitted for member in members]),
        pay_correlation=correlation([m.rewards for m in members], [points[m.id] for m in members]),
        equal_opportunity=None if grouped is None else opportunity_gaps(*grouped),
    )
