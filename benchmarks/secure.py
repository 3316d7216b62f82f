"""Secure rounds beside open ones, and attacks on a task without a shared set. Prints tables of
docs/secure-aggregation.md."""

from pathlib import Path
from statistics import correlation, mean

import click

from attacks import ALONE, backdoor, pay_cells
from fairness import CASES
from runs import UNSHARED, Bench, Run, accuracy, judged, row

STRATEGIES = ("sign-flip", "label-flip", "noise", "replay", "alie", "cover-up", "backdoor")


def honest(folder, seeds):
    titles = ("Secure", "Open", "Rejected", "Correlation of pay, lowest")
    row("No attackers", *titles, heading=True)
    for name, case in CASES.items():
        runs = [Run(seed, **case) for seed in seeds]
        secret, open_ = (Bench(folder, secure).reports(runs) for secure in (True, False))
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


def unshared(folder, seeds):
    def reports(name):
        runs = [
            Run(seed, name and f"{name}=2", task=UNSHARED, peers=10, rounds=10) for seed in seeds
        ]
        return Bench(folder, secure=True).reports(runs)

    alone = mean(map(accuracy, reports(ALONE)))
    titles = ("Accuracy", f"Against {alone:.1f}% alone", "Share of pay", "Against honest pay")
    row("2 of 10, no shared set", *titles, heading=True)
    for name in (ALONE, *STRATEGIES):
        found = reports(name)
        result = f"{(reached := mean(map(accuracy, found))):.1f}%"
        if name == "backdoor":
            result += f"; works on {mean(map(backdoor, found)):.1f}%"
        row(
            f"`{name}`", result, f"{reached - alone:+.1f}", *pay_cells("", 2, found, reports(""), 4)
        )


@click.command(help=__doc__)
@click.argument("parts", type=click.Choice(PARTS := ("honest", "unshared")), nargs=-1)
@click.option("--seed", "seeds", type=int, multiple=True, default=(501, 502, 503))
@click.option("--dir", "folder", type=click.Path(path_type=Path), default="runs/benchmarks")
def main(parts, seeds, folder):
    for part in parts or PARTS:
        (honest if part == "honest" else unshared)(folder, seeds)


if __name__ == "__main__":
    main()
