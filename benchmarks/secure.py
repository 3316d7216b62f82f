"""Secure rounds beside open ones, with and without attackers. Prints the tables of
docs/secure-aggregation.md."""

from pathlib import Path
from statistics import correlation, mean

import click

from attacks import ALONE, backdoor, pay_cells
from fairness import CASES
from runs import Bench, Run, accuracy, judged, row

SECURE = (("secure_aggregation", True),)
STRATEGIES = (
    *("sign-flip", "label-flip", "noise", "alie", "replay"),
    *("on-off", "overfit", "exceed", "backdoor"),
)
HOSTILE = 4


def honest(bench, seeds):
    titles = ("Secure", "Open", "Rejected", "Correlation of pay, lowest")
    row("No attackers", *titles, heading=True)
    for name, case in CASES.items():
        secret, open_ = (
            bench.reports(Run(seed, settings=s, **case) for seed in seeds) for s in (SECURE, ())
        )
        ours, theirs = (mean(map(accuracy, reports)) for reports in (secret, open_))
        rounds = [one for report in secret for one in report.rounds]
        rejected = 100 - 100 * sum(r.accepted for r in rounds) / sum(r.updates for r in rounds)
        alike = min(correlation(*map(rewards, pair)) for pair in zip(secret, open_, strict=True))
        row(
            name,
            judged(f"{ours:.1f}%", abs(ours - theirs) <= 0.3),
            f"{theirs:.1f}%",
            judged(f"{rejected:.1f}%", rejected <= 2),
            judged(f"{alike:.2f}", alike >= 0.98),
        )


def rewards(report):
    return [float(peer.rewards) for peer in report.peers]


def attacked(bench, seeds):
    def runs(name):
        return [Run(seed, name and f"{name}={HOSTILE}", settings=SECURE) for seed in seeds]

    bench.reports(run for name in ("", ALONE, *STRATEGIES) for run in runs(name))
    alone = mean(map(accuracy, bench.reports(runs(ALONE))))
    titles = ("Accuracy", f"Against {alone:.1f}% alone", "Share of pay", "Against honest pay")
    row(f"{HOSTILE} hostile", *titles, heading=True)
    for name in (ALONE, *STRATEGIES):
        reports = bench.reports(runs(name))
        result = f"{(reached := mean(map(accuracy, reports))):.1f}%"
        if name == "backdoor":
            success = mean(map(backdoor, reports))
            result += "; " + judged(f"works on {success:.1f}%", success < 10)
        kind = "lie" if name == "exceed" else name
        pay = pay_cells(kind, HOSTILE, reports, bench.reports(runs("")), HOSTILE)
        row(f"`{name}`", result, judged(f"{reached - alone:+.1f}", reached >= alone - 1), *pay)


@click.command(help=__doc__)
@click.argument("parts", type=click.Choice(PARTS := ("honest", "attacked")), nargs=-1)
@click.option("--seed", "seeds", type=int, multiple=True, default=(401, 402, 403))
@click.option("--dir", "folder", type=click.Path(path_type=Path), default="runs/benchmarks")
def main(parts, seeds, folder):
    for part in parts or PARTS:
        if part == "honest":
            honest(Bench(folder), seeds)
        else:
            attacked(Bench(folder), seeds[:1])


if __name__ == "__main__":
    main()
