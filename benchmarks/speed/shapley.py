"""The path integral against permutation sampling and KernelSHAP, on a real round's updates."""

from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import torch
from shapiq import KernelSHAP
from torch.nn.functional import cross_entropy
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from devnet.options import Options
from devnet.peer_specs import PeerSpecs
from incentives.shapley import exact_shapley
from measure import heading, judged, median_seconds, row, timed
from node.learning.aggregation.aggregate import AggregationRule, aggregate, first_model
from node.learning.model.codec import decode_update
from node.learning.model.network import Network
from node.learning.model.threads import use_one_thread
from node.learning.tasks.loader import Task, find_task
from node.learning.training.learner import Learner
from node.learning.training.objective import Objective
from node.learning.valuation.game import UpdatePath
from node.learning.valuation.metrics.path_integral import path_integral
from node.system.tuning import onednn_is_better, onednn_products

ROUND = 3
MOST_EVALUATIONS, REFERENCE_EVALUATIONS = 2048, 4096
TRUNCATION = 1e-3
"""Of v(N), as GTG-Shapley stops a permutation once the rest can add little."""
TARGETS = {10: (30, 4), 100: (20, 20)}


class Round:
    def __init__(self, peers, seed):
        task = Task(find_task("fashion-mnist"))
        options = Options(Path(), "fashion-mnist", (), peers, "dirichlet:0.5", seed=seed)
        specs, network = (
            PeerSpecs.assemble(options, task, options.checked_settings()),
            Network(task, seed),
        )
        schema, weights = network.schema, [peer.weight for peer in specs.peers]
        learners = [Learner(network, specs.settings, peer.local_data) for peer in specs.peers]
        following = first_model(schema, network.read(schema.exchanged))
        for number in range(ROUND):
            state, base = following, following.model
            updates = [
                decode_update(schema, base.tensors, one.update(base, number)) for one in learners
            ]
            following = aggregate(
                schema, state, updates, weights, AggregationRule(specs.settings.momentum)
            )
        self.game = partial(UpdatePath, network, base, updates, weights)
        self.network, self.shared = network, specs.peers[0].local_data.shared
        network.write(base.tensors)
        self.start = parameters_to_vector(network.parameters).detach()
        rows = [
            np.concatenate([u.levels[n].ravel() * (by * factor) for n, by in u.scales.items()])
            for u, factor in zip(updates, self.game().factors, strict=True)
        ]
        self.moves = torch.tensor(np.array(rows), dtype=torch.float32)

    def path_integral(self):
        return self.game().values(Objective(self.network), self.shared, 512, path_integral)[0]

    @torch.no_grad()
    def gains(self, coalitions):
        """Less the loss, for each row of booleans."""
        found = []
        for masks in torch.tensor(np.asarray(coalitions), dtype=torch.float32).split(64):
            for point in torch.addmm(self.start, masks, self.moves):
                found.append(self.gain_at(point))
        return np.array(found)

    def gain_at(self, point):
        vector_to_parameters(point, self.network.parameters)
        return -cross_entropy(self.network.module(self.batch[0]), self.batch[1]).item()

    @torch.no_grad()
    def permutations(self, budget, seed):
        """Each player leads in turn, and the rest follow at random."""
        random, players = np.random.default_rng(seed), len(self.moves)
        none, whole = self.gains([[0] * players, [1] * players])
        totals, count = np.zeros(players), 0
        while budget > 0:
            point, before, first = self.start.clone(), none, count % players
            for player in (first, *(p for p in random.permutation(players) if p != first)):
                if abs(whole - before) < TRUNCATION * abs(whole - none):
                    break
                after = self.gain_at(point.add_(self.moves[player]))
                totals[player] += after - before
                before, budget = after, budget - 1
            count += 1
        return totals / count

    def kernel(self, budget, seed):
        players = len(self.moves)
        sampler = KernelSHAP(players, pairing_trick=True, random_state=seed)
        return sampler.approximate(min(budget, 2**players), self.gains).get_n_order_values(1)


def run(scratch, seeds):
    use_one_thread()
    heading("Updates, seed", "Method", "Evaluations", "L2 error", "Time", "Against ours", "Target")
    for peers, targets in TARGETS.items():
        for seed in seeds if peers <= 10 else seeds[:1]:
            round_ = Round(peers, seed)
            round_.batch = round_.shared.batch(round_.shared.rows)
            # The other methods get the same matrix products as ours.
            with onednn_products() if onednn_is_better() else nullcontext():
                compare(round_, peers, targets, seed)


def compare(round_, peers, targets, seed):
    ours, quickest = round_.path_integral(), median_seconds(round_.path_integral, 5)
    if peers <= 10:
        truth = exact_shapley(peers, lambda s: round_.gains([[p in s for p in range(peers)]])[0])
    else:
        truth = round_.kernel(REFERENCE_EVALUATIONS, seed + 1)

    def error(values):
        return np.linalg.norm(values - truth) / np.linalg.norm(truth)

    shown = judged(f"{error(ours):.2%}", error(ours) < 0.02)
    row(f"{peers}, {seed}", "Path integral", "", shown, f"{quickest:.3f} s", "", "2%")
    methods = {"Permutations": round_.permutations, "KernelSHAP": round_.kernel}
    for (name, method), target in zip(methods.items(), targets, strict=True):
        budget = 16 if peers <= 10 else 128
        while True:
            seconds, values = timed(partial(method, budget, seed))
            if (matched := error(values) <= error(ours)) or budget >= MOST_EVALUATIONS:
                break
            budget = min(budget * 3 // 2, MOST_EVALUATIONS)
        ratio = seconds / quickest
        against = judged(f"{'' if matched else 'over '}{ratio:.1f}×", ratio >= target)
        row("", name, budget, f"{error(values):.2%}", f"{seconds:.2f} s", against, f"{target}×")
