"""Runs every misbehaviour through the devnet, and prints the tables of docs/attacks.md."""

from pathlib import Path
from statistics import mean

import click

from devnet.misbehave import NEED_OPEN_UPDATES, NEED_SECURE_AGGREGATION
from runs import Bench, Run, accuracy, judged, pay, row

ALONE = "free-ride"
"""Its updates are empty, so the honest peers train alone."""
ACCURACY_LOSS, PAY_SHARE, PAY_RATIO = {4: 1, 8: 2}, {4: 2, 8: 5}, {4: 1.1, 8: 1.25}
USELESS = (
    *("free-ride", "sign-flip", "label-flip", "noise"),
    *("alie", "ipm", "replay", "replay:0.5", "copy"),
)
GREEDY = ("on-off", "coast", "overfit", "withhold", "lie", "lie:0", "lazy", "exceed", "befriend")
OTHERS = ("backdoor", "scale", "label-noise", "no-reveal", "false-attest", "appeal", "cover-up")
COMPARED = [
    *((name, hostile) for name in ("sign-flip", "alie", "backdoor") for hostile in (4, 8)),
    *((name, 8) for name in ("label-flip", "noise", "ipm", "scale")),
]
"""What a server without a committee is compared on."""
ROBUST = ("median", "trimmed-mean", "multi-krum", "geometric-median", "centered-clipping")
TRYOUTS = ("sign-flip", "alie")
RIVAL = "centered-clipping"


def backdoor(report):
    return 100 * report.backdoor_success


def pay_cells(name, hostile, reports, honest, bounds):
    share = mean(100 * pay(one, hostile) / pay(one) for one in reports)
    ratio = sum(pay(one, hostile) for one in reports) / sum(pay(one, hostile) for one in honest)
    return (
        judged(f"{share:.1f}%", name not in USELESS or share < PAY_SHARE[bounds]),
        judged(f"{ratio:.2f}×", name not in GREEDY or ratio <= PAY_RATIO[bounds]),
    )


def possible(bench, names):
    ruled_out = NEED_OPEN_UPDATES if bench.secure else NEED_SECURE_AGGREGATION
    return [name for name in names if name.partition(":")[0] not in ruled_out]


def strategies(bench, seeds, hostile, chosen):
    names = possible(bench, (*USELESS, *GREEDY, *OTHERS))
    names = [one for one in names if one in (chosen or [one]) or one == ALONE]
    runs = {name: [Run(seed, f"{name}={hostile}") for seed in seeds] for name in names}
    honest = bench.reports([*map(Run, seeds), *(run for own in runs.values() for run in own)])
    honest, alone = honest[: len(seeds)], bench.reports(runs[ALONE])
    against = (f"Against {mean(map(accuracy, one)):.1f}%" for one in (alone, honest))
    titles = (f"{next(against)} alone", "Worst seed", f"{next(against)} with no attackers")
    row(
        f"{hostile} hostile",
        "Accuracy",
        *titles,
        "Share of pay",
        "Against honest pay",
        "Appeals",
        heading=True,
    )
    for name in names:
        reports = bench.reports(runs[name])
        gaps = [accuracy(one) - accuracy(other) for one, other in zip(reports, alone, strict=True)]
        result = f"{mean(map(accuracy, reports)):.1f}%"
        if name == "backdoor":
            success = mean(map(backdoor, reports))
            result += "; " + judged(f"works on {success:.1f}%", success < 10)
        row(
            f"`{name}`",
            result,
            judged(f"{mean(gaps):+.1f}", mean(gaps) >= -ACCURACY_LOSS[hostile]),
            f"{min(gaps):+.1f}",
            f"{mean(map(accuracy, reports)) - mean(map(accuracy, honest)):+.1f}",
            *pay_cells(name, hostile, reports, honest, hostile),
            f"{mean(sum(r.appealed for r in one.rounds) for one in reports):.1f}",
        )


def small_federations(bench, seeds, chosen):
    """One cheat is held to the bounds on pay for 4 of 20. Alone, `alie` has no deviation to
    subtract, and so submits an honest update."""
    titles = [
        f"{title}, of {n}" for n in (3, 4) for title in ("Share of pay", "Against honest pay")
    ]
    row("One cheat", *titles, heading=True)
    names = possible(bench, chosen or (*USELESS, *GREEDY))
    for name in (name for name in names if name not in ("alie", "befriend")):
        cells = []
        for peers in (3, 4):
            runs = [Run(seed, name, "iid", task="digits", peers=peers, rounds=10) for seed in seeds]
            reports = bench.reports([*runs, *(run._replace(misbehave="") for run in runs)])
            cells += pay_cells(name, 1, reports[: len(runs)], reports[len(runs) :], 4)
        row(f"`{name}`", *cells)


def on_server(seed, name, hostile, server):
    """Robust ones are told how many are hostile, and given all that helps accuracy."""
    settings = {"preset": "fedavg", "committee": 3, "aggregator": server}
    if server != "mean":
        settings |= {"hostile_share": hostile / 20, "momentum": 0.6}
        settings |= {"clip": True, "label_prior": True}
    return Run(seed, f"{name}={hostile}", settings=tuple(settings.items()) if server else ())


def servers(bench, seed):
    row("Aggregator", *(f"8 × `{name}`" for name in TRYOUTS), heading=True)
    for server in ROBUST:
        reports = bench.reports(on_server(seed, name, 8, server) for name in TRYOUTS)
        row(f"`{server}`", *(f"{accuracy(report):.1f}%" for report in reports))
    row("Accuracy", "Hostile", "fedledger", "FedAvg", f"`{RIVAL}`", heading=True)
    for name, hostile in COMPARED:
        reports = bench.reports(on_server(seed, name, hostile, one) for one in ("", "mean", RIVAL))
        row(f"`{name}`", hostile, *(f"{accuracy(report):.1f}%" for report in reports))
        if name == "backdoor":
            row("… works on", hostile, *(f"{backdoor(report):.1f}%" for report in reports))


@click.command(help=__doc__)
@click.argument(
    "parts", type=click.Choice(PARTS := ("eight", "four", "small", "servers")), nargs=-1
)
@click.option("--seed", "seeds", type=int, multiple=True, default=(401, 402, 403))
@click.option("--strategy", "chosen", multiple=True, help="Only these, in the first three parts.")
@click.option("--dir", "folder", type=click.Path(path_type=Path), default="runs/benchmarks")
@click.option("--secure", is_flag=True, help="With secure aggregation.")
def main(parts, seeds, chosen, folder, secure):
    bench = Bench(folder, secure)
    for part in parts or PARTS:
        if part == "small":
            small_federations(bench, seeds, chosen)
        elif part == "servers":
            servers(Bench(folder), seeds[0])
        else:
            strategies(bench, seeds, 8 if part == "eight" else 4, chosen)


if __name__ == "__main__":
    main()
