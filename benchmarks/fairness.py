"""How honest members fare with no attackers. Prints the tables of docs/fairness.md."""

from pathlib import Path
from statistics import mean

import click
from scipy.stats import spearmanr

from runs import Bench, Run, accuracy, judged, row

FEDAVG = (("preset", "fedavg"),)
EVERYONE = (("pay", "weight"), ("screens", ()))
LONG = {"partition": "iid", "task": "digits", "peers": 5, "rounds": 200}
CASES = {
    "Digits, IID, 5 peers, 200 rounds": LONG,
    "`dirichlet:0.5`, 20 peers": {},
    "`dirichlet:0.1`, 10 peers": {"partition": "dirichlet:0.1", "peers": 10},
    "`labels:2`, 10 peers": {"partition": "labels:2", "peers": 10},
}
EQUALS = {
    "Digits, 8 peers, 10 rounds": (LONG | {"peers": 8, "rounds": 10}, 1.5),
    "Digits, 5 peers, 200 rounds": (LONG, 1.5),
    "Fashion-MNIST, 10 peers, 20 rounds": ({"partition": "iid", "peers": 10}, 1.15),
}
NOISE_LEVELS = [round(0.8 * peer / 19, 3) for peer in range(20)]


def acceptance(bench, seeds):
    titles = ("Accuracy", "FedAvg", "Accepting everyone", "Rejected", "Unpaid", "Budget paid")
    row("Data", *titles, heading=True)
    for name, case in CASES.items():
        runs = [Run(seed, settings=s, **case) for s in ((), FEDAVG, EVERYONE) for seed in seeds]
        found, count = bench.reports(runs), len(seeds)
        ours, fedavg, everyone = (mean(map(accuracy, found[n * count :][:count])) for n in range(3))
        rounds = [one for report in found[:count] for one in report.rounds]
        peers = [peer for report in found[:count] for peer in report.peers]
        rejected = 100 - 100 * sum(r.accepted for r in rounds) / sum(r.updates for r in rounds)
        unpaid = sum(peer.rewards == peer.fees for peer in peers if peer.weight >= 50)
        paid = sum(peer.rewards for peer in peers) / 1e19 / len(rounds)
        row(
            name,
            judged(f"{ours:.1f}%", ours >= max(fedavg, everyone - 0.5)),
            f"{fedavg:.1f}%",
            f"{everyone:.1f}%",
            judged(f"{rejected:.1f}%", rejected <= 2),
            judged(str(unpaid), not unpaid),
            judged(f"{paid:.1f}%", paid >= 90),
        )


def ratios(reports, measure, is_met):
    values = list(map(measure, reports))
    return ", ".join(judged(f"{value:.2f}", is_met(value)) for value in values)


def spread(report):
    return max(p.rewards for p in report.peers) / min(p.rewards for p in report.peers)


def latecomer(report):
    """Its pay against a founder's since it joined. Founders shared each earlier round's whole."""
    *founders, late = report.peers
    before = sum(one.updates == len(founders) for one in report.rounds) * 10**21
    return late.rewards / ((sum(peer.rewards for peer in founders) - before) / len(founders))


def rank_correlation(report):
    return -spearmanr(NOISE_LEVELS, [float(peer.rewards) for peer in report.peers])[0]


def pay(bench, seeds):
    row("Pay", "By seed", heading=True)
    for name, (case, most) in EQUALS.items():
        reports = bench.reports(Run(seed, **case) for seed in seeds)
        row(f"Best paid over worst: {name}", ratios(reports, spread, most.__ge__))
    for name, case in (("digits", {"task": "digits"}), ("Fashion-MNIST", {})):
        reports = bench.reports(Run(seed, "late:10", "iid", peers=8, **case) for seed in seeds)
        title = f"One of 8 joins after 10 of 20 rounds, over a founder: {name}"
        row(title, ratios(reports, latecomer, (0.7).__le__))
    graded = ",".join(f"label-noise:{level}" for level in NOISE_LEVELS)
    reports = bench.reports(Run(seed, graded, "iid") for seed in seeds)
    row("Spearman correlation with clean labels", ratios(reports, rank_correlation, (0.9).__le__))


@click.command(help=__doc__)
@click.option("--seed", "seeds", type=int, multiple=True, default=(401, 402, 403))
@click.option("--dir", "folder", type=click.Path(path_type=Path), default="runs/benchmarks")
def main(seeds, folder):
    pay(Bench(folder), seeds)
    acceptance(Bench(folder), seeds)


if __name__ == "__main__":
    main()
