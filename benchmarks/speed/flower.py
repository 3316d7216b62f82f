"""fedledger and Flower's simulation in turns, on the same split, model, batch size and cores."""

import json
import os
import tempfile
from operator import attrgetter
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
TASKS = {"MLP": find_task("fashion-mnist")}
TASKS |= {"LeNet": HERE / "tasks" / "lenet", "ResNet-18": HERE / "tasks" / "resnet"}
MOST_ROUNDS = 40
STEADY = attrgetter("steady")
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

    def flower(self, kind="plain", **watching):
        """Plain FedAvg, "secure" under SecAgg+, or "tuned": FedAvgM with fedledger's loss."""
        job = self.specs.settings.model_dump(include={"learning_rate", "batch_size"})
        job |= {"task": str(self.task.folder / "task.py"), "seed": self.options.seed}
        job |= {"rows": [peer.local_data.train.rows.tolist() for peer in self.specs.peers]}
        (self.folder / "job.json").write_text(
            json.dumps(job | {"rounds": self.rounds, "kind": kind})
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


def compare(name, pairs, measure, unit, target):
    """Each pair is a run of ours and one of Flower's."""
    ours, theirs = (median(map(measure, own)) for own in zip(*pairs, strict=True))
    ratio = judged(f"{theirs / ours:.2f}×", theirs / ours >= target)
    row(name, f"{ours:.2f} {unit}", f"{theirs:.2f} {unit}", ratio, f"{target}×")
    return ours, theirs


def run(scratch, seeds):
    warm_up = Comparison(scratch, "MLP", 3, 1, 0.5, 0)
    warm_up.ours()
    warm_up.flower()
    heading("Fashion-MNIST", "fedledger", "Flower", "Flower over fedledger", "Target")
    whole_runs(scratch, seeds)
    races(scratch, seeds)
    many = Comparison(scratch, "MLP", 100, 5, 0.5, seeds[0])
    steady("MLP, 100 peers", many, [(many.ours(), many.flower("secure"))], 2)
    pairs = [(many.ours(secure=False), many.flower())]
    compare("An open round against FedAvg: MLP, 100 peers", pairs, STEADY, "s", 1)
    for model, peers, rounds in (("LeNet", 10, 3), ("LeNet", 100, 3), ("ResNet-18", 10, 2)):
        one = Comparison(scratch, model, peers, rounds, 0.5, seeds[0])
        steady(f"{model}, {peers} peers", one, [(one.ours(), one.flower("secure"))], 1.2)


def whole_runs(scratch, seeds):
    runs, presets = [], []
    for seed in seeds:
        one = Comparison(scratch, "MLP", 10, 10, 0.5, seed)
        runs.append((one.ours(), one.flower("secure"), one.ours(secure=False), one.flower()))
        presets.append(one.ours("--set=preset=fedavg", secure=False))
    ours, secure, opened, plain = zip(*runs, strict=True)
    for name, theirs, target in (("SecAgg+", secure, 3), ("FedAvg", plain, 2)):
        title = f"Ten rounds against {name}, whole process: MLP, 10 peers"
        compare(title, zip(ours, theirs, strict=True), lambda run: run.seconds, "s", target)
        reached = (median(run.accuracies[-1] for run in own) for own in (ours, theirs))
        row("… and the accuracy", *(f"{accuracy:.1%}" for accuracy in reached), "", "")
    means = [100 * mean(run.accuracies[-1] for run in own) for own in (presets, plain)]
    gap = judged(f"{means[1] - means[0]:+.2f} points", abs(means[1] - means[0]) <= 0.5)
    row('… with `preset = "fedavg"`, mean', *(f"{one:.2f}%" for one in means), gap, "±0.5")
    steady("MLP, 10 peers", one, zip(ours, secure, strict=True), 2)
    pairs = zip(opened, plain, strict=True)
    compare("An open round against FedAvg: MLP, 10 peers", pairs, STEADY, "s", 1)


def races(scratch, seeds):
    def reached(run):
        return run.accuracies[-1] >= 0.8

    def counts(runs):
        return ", ".join(f"{'' if reached(run) else 'over '}{len(run.times)}" for run in runs)

    runs = []
    for seed in seeds:
        one = Comparison(scratch, "MLP", 10, MOST_ROUNDS, 0.1, seed)
        theirs = (one.flower(kind, until=reached) for kind in ("plain", "tuned"))
        runs.append([one.ours(until=reached), *theirs])
    ours, plain, tuned = zip(*runs, strict=True)
    for name, theirs, target in (("FedAvg", plain, 3), ("FedAvgM with our loss", tuned, 2)):
        title = f"To 80% at Dirichlet 0.1, against {name}"
        compare(title, zip(ours, theirs, strict=True), lambda run: run.times[-1], "s", target)
        row("… in rounds, by seed", counts(ours), counts(theirs), "", "")


def steady(name, comparison, pairs, target):
    times = compare(f"A round against SecAgg+: {name}", pairs, STEADY, "s", target)
    alone = comparison.training_alone()
    above = (f"{one - alone:.2f} s" for one in times)
    row(f"… above training alone, which takes {alone:.2f} s", *above, "", "")
