"""Sweeps the grids beside it, and prints the comparison in docs/methods.md. It resumes."""

import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean, stdev

import fedledger
import plain_opacus
from devnet.options import Options
from devnet.peer_specs import PeerSpecs
from devnet.report import DevnetReport
from fedledger.sweep.grid import Grid
from fedledger.sweep.results import Result
from node.config.settings import Settings
from node.learning.model.codec import update_size
from node.learning.model.compression import layout_of
from node.learning.model.network import Network
from node.learning.model.threads import use_one_thread
from node.learning.tasks.loader import Task, find_task

HERE, RUNS = Path(__file__).parent, Path("runs", "methods")
TASK = Task(find_task("fashion-mnist"))


def sweep(name):
    """The grid's own number of rounds, and each variant's results."""
    path = HERE / f"{name}.toml"
    fedledger.run_sweep(path, RUNS / name, progress=lambda line: print(line, file=sys.stderr))
    grid, results = Grid.read(path), defaultdict(list)
    for cell in grid.cells(HERE):
        for seed in grid.seeds:
            text = (RUNS / name / "reports" / f"{cell.fingerprint}-{seed}.json").read_text()
            report = DevnetReport.model_validate_json(text)
            results[cell.labels["variant"]].append(Result(cell.labels, seed, report))
    return grid.model_extra["rounds"], results


def percent(values):
    return f"{100 * fmean(values):.1f} ± {100 * stdev(values):.1f}"


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def section(title, name, remark):
    rounds, results = sweep(name)
    row(f"**{title}, {rounds} rounds**", "", "", "", "")
    for variant, own in results.items():
        reached = [one.figures(0.8)["rounds_to_target"] for one in own]
        counts = ", ".join(str(n or f">{len(own[0].report.rounds)}") for n in reached)
        accuracies = [one.report.rounds[rounds - 1].accuracy for one in own]
        fairness = [one.report.fairness for one in own]
        mean = fmean(one.accuracy_mean for one in fairness)
        worst = fmean(one.worst_decile for one in fairness)
        peers = f"{100 * mean:.1f}; {100 * worst:.1f}"
        longer = len(own[0].report.rounds) > rounds
        row(variant, counts, percent(accuracies), "" if longer else peers, remark(own))
    return results


def rejected(own):
    rounds = [round_ for one in own for round_ in one.report.rounds]
    share = 1 - sum(one.accepted for one in rounds) / sum(one.updates for one in rounds)
    return f"{share:.1%} rejected"


def simulated(own):
    times = [one.figures(0.8)["simulated_seconds_to_target"] for one in own]
    jain = fmean(one.report.fairness.selection for one in own)
    return f"{', '.join(f'{t:.0f}' if t else 'never' for t in times)} s to 80%; Jain {jain:.2f}"


def last_four(own):
    def pay(peers):
        totals = (sum(peer.rewards for peer in one.report.peers[peers]) for one in own)
        return ", ".join(f"{total / 1e18:.0f}" for total in totals)

    return f"those four earn {pay(slice(-4, None))}, the rest {pay(slice(-4))}"


def settings_of(result):
    config = result.report.config
    return Settings(**{key: config[key] for key in config.keys() & Settings.model_fields.keys()})


def size(own):
    schema = Network(TASK, 0).schema
    return f"{update_size(schema, layout_of(settings_of(own[0]))) / 1000:.1f} kB; {rejected(own)}"


def plain(result):
    config = result.report.config
    options = Options(RUNS, peers=config["peers"], partition=config["partition"], seed=result.seed)
    specs = PeerSpecs.assemble(options, TASK, settings_of(result))
    return plain_opacus.accuracy(specs, Network(TASK, result.seed).module)


use_one_thread()
row("Choice", "Rounds to 80%, by seed", "Accuracy, %", "Peers' mean; worst decile", "Also")
print("|---" * 5 + "|")
section("Dirichlet 0.1", "dirichlet", rejected)
section("Two labels a peer", "labels", rejected)
section("10 of 100 peers, speeds 1 to 10", "selectors", simulated)
section("5 of 20 peers by Power-of-Choice", "inflation", last_four)
section("Compression", "compression", size)
(private,) = section("Privacy", "privacy", rejected).values()
row("Plain Opacus and FedAvg", "", percent(list(map(plain, private))), "", "")
