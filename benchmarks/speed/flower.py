"""fedledger and Flower's simulation in turns, on the same split, model, batch size and cores."""

import json
import os
import tempfile
from pathlib import Path
from statistics import mean, median

from devnet.options import Options
from devnet.peer_specs import PeerSpecs
from measure import HERE, devnet, heading, judged, row, timed, watch
from node.learning.model.network import Network
from node.learning.model.threads import use_one_thread
from node.learning.tasks.loader import Task, find_task
from node.learning.training.learner import Learner

ROOT = HERE.parents[1]
TASKS = {"MLP": find_task("fashion-mnist"), "LeNet": HERE / "tasks" / "lenet"}
MOST_ROUNDS = 40
OFFLINE = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


class Comparison:
    def __init__(self, scratch, model, peers, rounds, alpha, seed):
        self.folder, self.task = Path(tempfile.mkdtemp(dir=scratch)), Task(TASKS[model])
        self.options = Options(
            self.folder, str(self.task.folder), (), peers, f"dirichlet:{alpha}", seed=seed
        )
        self.specs = PeerSpecs.assemble(self.options, self.task, self.options.checked_settings())
        self.rounds = rounds

    def ours(self, *extra, **watching):
        options = self.options
        given = {"task": options.task, "peers": options.peers, "partition": options.partition}
        given |= {"seed": options.seed, "rounds": self.rounds}
        folder = tempfile.mkdtemp(dir=self.folder)
        return devnet(folder, *(f"--{k}={v}" for k, v in given.items()), *extra, **watching)

    def flower(self, tuned=False, **watching):
        """`tuned` is FedAvgM with fedledger's loss."""
        job = self.specs.settings.model_dump(include={"learning_rate", "batch_size"})
        job |= {"task": str(self.task.folder / "task.py"), "seed": self.options.seed}
        job |= {"rows": [peer.local_data.train.rows.tolist() for peer in self.specs.peers]}
        (self.folder / "job.json").write_text(
            json.dumps(job | {"rounds": self.rounds, "tuned": tuned})
        )
        environment = {**os.environ, **OFFLINE, "BENCHMARK_JOB": str(self.folder / "job.json")}
        environment["PYTHONPATH"] = os.pathsep.join(map(str, (HERE, ROOT)))
        line = [ROOT / ".tools/flower/bin/python", "-c", "import flower_app; flower_app.main()"]
        return watch(line, env=environment, **watching)

    def training_alone(self):
        """A round's, if it were spread evenly over the cores."""
        use_one_thread()
        network = Network(self.task, self.options.seed)
        start = network.read(network.schema.exchanged)
        learners = [
            Learner(network, self.specs.settings, peer.local_data) for peer in self.specs.peers
        ]
        learners[0].train(start, 0)
        seconds, _ = timed(lambda: [learner.train(start, 0) for learner in learners])
        return seconds / len(os.sched_getaffinity(0))


def compare(name, runs, measure, unit, target, alone=""):
    ours, *theirs = (median(map(measure, own)) for own in zip(*runs, strict=True))
    ratio = theirs[0] / ours
    tuned = f"{theirs[1]:.2f} {unit}" if theirs[1:] else ""
    cells = (f"{ours:.2f} {unit}", f"{theirs[0]:.2f} {unit}", tuned, alone)
    row(name, *cells, judged(f"{ratio:.2f}×", ratio >= target), f"{target}×")


def run(scratch, seeds):
    warm_up = Comparison(scratch, "MLP", 2, 1, 0.5, 0)
    warm_up.ours()
    warm_up.flower()
    titles = ("fedledger", "Flower, FedAvg", "Flower, FedAvgM and our loss", "Training alone")
    heading("Fashion-MNIST", *titles, "FedAvg over fedledger", "Target")
    whole_runs(scratch, seeds)
    races(scratch, seeds)
    for model, peers, rounds in (("MLP", 100, 5), ("LeNet", 10, 3), ("LeNet", 100, 3)):
        comparison, memory = (
            Comparison(scratch, model, peers, rounds, 0.5, seeds[0]),
            model == "MLP",
        )
        runs = [(comparison.ours(memory=memory), comparison.flower(memory=memory))]
        steady(f"{model}, {peers} peers", runs, comparison)
        if memory:
            compare("Peak memory, 100 peers", runs, lambda run: run.memory / 1e9, "GB", 2)


def whole_runs(scratch, seeds):
    runs, presets = [], []
    for seed in seeds:
        comparison = Comparison(scratch, "MLP", 10, 10, 0.5, seed)
        runs.append((comparison.ours(), comparison.flower(), comparison.flower(tuned=True)))
        presets.append(comparison.ours("--set=preset=fedavg"))
    compare("MLP, 10 peers, 10 rounds, whole process", runs, lambda run: run.seconds, "s", 2)
    reached = (median(run.accuracies[-1] for run in own) for own in zip(*runs, strict=True))
    row("… and its accuracy", *(f"{accuracy:.1%}" for accuracy in reached), "", "", "")
    ours, theirs = (
        100 * mean(r.accuracies[-1] for r in own) for own in (presets, [r[1] for r in runs])
    )
    gap = judged(f"{theirs - ours:+.2f} points", abs(theirs - ours) <= 0.5)
    row('… with `preset = "fedavg"`, mean', f"{ours:.2f}%", f"{theirs:.2f}%", "", "", gap, "±0.5")
    steady("MLP, 10 peers", runs, comparison)


def races(scratch, seeds):
    def reached(run):
        return run.accuracies[-1] >= 0.8

    runs = []
    for seed in seeds:
        comparison = Comparison(scratch, "MLP", 10, MOST_ROUNDS, 0.1, seed)
        runs.append(
            [comparison.ours(until=reached), *(comparison.flower(t, until=reached) for t in (0, 1))]
        )
    compare("To 80% at Dirichlet 0.1", runs, lambda run: run.times[-1], "s", 3)
    counts = (
        ", ".join(f"{'' if reached(run) else 'over '}{len(run.times)}" for run in own)
        for own in zip(*runs, strict=True)
    )
    row("… in rounds, by seed", *counts, "", "", "")


def steady(name, runs, comparison):
    compare(
        f"A round, {name}",
        runs,
        lambda run: run.steady,
        "s",
        1,
        f"{comparison.training_alone():.2f} s",
    )
