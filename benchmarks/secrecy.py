"""How often an attacker finds which site has a patient with a rare condition.

Four sites share the breast-cancer table. Twelve patients each have a condition of their own, which
is one more input. The weights on that input move only through that patient, so each round's sum
shows what the patient added. The attacker matches this against what is known of each site, with a
classifier that it has trained on federations of its own. Rounds are computed here without a chain.
"""

import tempfile
import tomllib
from pathlib import Path

import click
import numpy as np
import torch
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.utils.data import TensorDataset

import fedledger
from node.config.settings import Settings
from node.learning.aggregation.aggregate import AggregationRule, aggregate, first_model
from node.learning.aggregation.weighted_sum import weighted_median
from node.learning.data.samples import LocalData, Samples
from node.learning.model.codec import decode_update, difference
from node.learning.model.memory import remember
from node.learning.model.network import Network
from node.learning.model.sketch import WIDE, signs_of
from node.learning.tasks.loader import Task
from node.learning.training.learner import Learner
from node.learning.training.local_round import RoundContext
from node.learning.valuation.gradient import holdout_gradient
from node.round.inspection import inspect
from node.secure.screens import RANDOM, main_directions
from node.secure.sections import Declared, Summand, quantised
from node.secure.totals import Shape, Totals
from runs import judged, row

PATIENTS, COLUMNS, SHARED = 12, 30, 80
CASES = {
    "Equal sites, no shared set": ((1, 1, 1, 1), 64, False),
    "Unequal sites, no shared set": ((15, 50, 25, 10), 64, False),
    "Equal sites, a shared set, and a model large enough to be screened": ((1, 1, 1, 1), 256, True),
}
TASK = """
from torch import nn
def build_model():
    return nn.Sequential(nn.Linear({0}, {1}), nn.ReLU(), nn.Linear({1}, 2))
def load_data(path): ...
"""


def sites_of(sizes, has_shared, settings, random):
    """Each site's data, and the site that trains on each patient, or -1."""
    table, labels = load_breast_cancer(return_X_y=True)
    inputs = np.pad((table - table.mean(0)) / table.std(0), ((0, 0), (0, PATIENTS)))
    shared, rows = np.split(random.permutation(len(table)), [SHARED * has_shared])
    patients = random.choice(rows, PATIENTS, replace=False)
    inputs[patients, COLUMNS + np.arange(PATIENTS)] = 1
    dataset = TensorDataset(torch.tensor(inputs).float(), torch.tensor(labels))
    parts = np.split(rows, np.cumsum(sizes[:-1]) * len(rows) // sum(sizes))
    common = Samples(dataset, shared) if has_shared else None
    sites = [LocalData.of(Samples(dataset, part), common, settings) for part in parts]
    homes = sum((n + 1) * np.isin(patients, site.train.rows) for n, site in enumerate(sites))
    return sites, homes - 1


def rounds_of(task, settings, sites, seed):
    """Each site's clipped and weighted change, its declared numbers, and the round's probes."""
    network, random = Network(task, seed), np.random.default_rng(seed)
    schema, weights = network.schema, [len(site.train) + len(site.holdout) for site in sites]
    learners = [Learner(network, settings, site) for site in sites]
    state = first_model(schema, network.read(schema.exchanged))

    def clipped(vectors, norms):
        radius = weighted_median(list(zip(norms, weights, strict=True)))
        lengths = np.maximum(np.linalg.norm(vectors, axis=1), radius or 1)
        return vectors * (np.divide(weights, sum(weights)) * radius / lengths)[:, None], radius

    for number in range(1, settings.rounds + 1):
        base, summands = state.model, []
        for learner in learners:
            data = learner.update(base, int(random.integers(2**31)), RoundContext(number))
            gradient = holdout_gradient(learner, base, number)
            update = decode_update(schema, base.tensors, data)
            summands.append(Summand.of(schema, base.tensors, update, gradient, Totals(Shape(), ())))
        declared = [Declared.decode(one.declared.encode()) for one in summands]
        norms = np.array([one.change for one in declared])
        changes, radius = clipped(np.stack([one.sections[0][:] for one in summands]), norms)
        mean = quantised(schema, changes.sum(0))
        probes = [changes.sum(0)]
        if sites[0].shared is None:
            gradients = np.stack([one.sections[2][:] for one in summands])
            probes.append(clipped(gradients, [one.gradient for one in declared])[0].sum(0))
        else:
            found, signs = inspect(learners[0], state, number, mean), signs_of(schema)
            probes += [found.gradient[:], *(main_directions(found.remainders) * signs)]
            probes += [*random.standard_normal((RANDOM, len(signs)))]
        yield changes, norms / radius, np.stack(probes)
        before, state = (
            state,
            aggregate(schema, state, [mean], [1], AggregationRule(settings.momentum)),
        )
        seen = [mean, difference(schema, base.tensors, state.model.tensors)]
        state = state._replace(memory=remember(schema, before.memory, seen, settings.memory, WIDE))


def clues_of(rounds, weights, hidden):
    """For each patient and site: from the models alone, the opened numbers, and open updates."""
    changes, lengths, probes = map(np.stack, zip(*rounds, strict=True))

    def rare(vectors):
        layer = vectors[..., hidden : hidden * (1 + COLUMNS + PATIENTS)]
        return layer.reshape(*vectors.shape[:-1], hidden, -1)[..., COLUMNS:]

    def centred(values):
        return values - values.mean(0)

    sums, shares = changes.sum(1), np.divide(weights, sum(weights))
    moved = np.log(np.linalg.norm(rare(sums), axis=1) + 1e-12)
    sites = np.eye(len(weights))[None]
    summary = np.stack([np.ones(PATIENTS), moved[0], moved.max(0), moved.mean(0), moved.std(0)], 1)
    alone = (summary[:, None, :, None] * sites[:, :, None]).reshape(PATIENTS, len(weights), -1)
    numbers = np.einsum("tid,tpd->tip", changes, probes)
    excess = numbers - shares[:, None] * numbers.sum(1, keepdims=True)
    spread = np.square(excess).mean(1, keepdims=True) + 1e-30
    added = np.einsum("thj,tphj->tjp", rare(sums), rare(probes))
    matches = [np.einsum("tjp,tip->jip", added, f(excess) / spread) for f in (np.array, centred)]
    clipping, logs = -np.log(np.maximum(lengths, 1)), np.log(lengths)
    jumps = np.diff(moved, axis=0).clip(-1, 1)
    opened = [
        *matches,
        *(
            np.einsum("tj,ti->ji", jumps, np.diff(one, axis=0))[..., None]
            for one in (clipping, logs)
        ),
        *(summary[:, None, 1:] * one.mean(0)[:, None] for one in (clipping, logs, excess[..., 0])),
    ]
    updates = np.linalg.norm(rare(changes), axis=2).sum(0).T[..., None] > 0
    return alone, np.concatenate([alone, *opened], axis=2), updates


def success(clues, homes):
    """The first half of the federations are the attacker's own."""
    own, real = np.split(clues, [len(clues) // 2])
    is_home = homes[:, None] == np.arange(clues.shape[1])
    attacker = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))
    attacker.fit(own.reshape(-1, own.shape[2]), is_home[: len(own)].ravel())
    scores = attacker.decision_function(real.reshape(-1, real.shape[2])).reshape(len(real), -1)
    return 100 * np.mean(scores.argmax(1) == homes[len(own) :])


@click.command(help=__doc__)
@click.option("--seed", default=501)
@click.option("--federations", default=60)
def main(seed, federations):
    torch.set_num_threads(1)
    row("Sites", "Models alone", "With every opened number", "Open updates", heading=True)
    settings = Settings.model_validate(
        tomllib.loads((Path(fedledger.__file__).parent / "templates/table.toml").read_text())
    )
    for name, (sizes, hidden, has_shared) in CASES.items():
        found, homes = [], []
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "task.py").write_text(TASK.format(COLUMNS + PATIENTS, hidden))
            task = Task(Path(folder))
            for own in range(1000 * seed, 1000 * seed + federations):
                sites, home = sites_of(sizes, has_shared, settings, np.random.default_rng(own))
                clues = clues_of(rounds_of(task, settings, sites, own), sizes, hidden)
                found.append([one[home >= 0] for one in clues])
                homes.append(home[home >= 0])
        alone, opened, updates = (
            success(np.concatenate(one), np.concatenate(homes)) for one in zip(*found, strict=True)
        )
        row(
            name, f"{alone:.0f}%", judged(f"{opened:.0f}%", opened <= alone + 10), f"{updates:.0f}%"
        )


if __name__ == "__main__":
    main()
