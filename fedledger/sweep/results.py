"""A sweep's reports as tidy CSV files, a table of means and deviations, and plots."""

import html
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

from plotly.graph_objects import Figure

from devnet.report import DevnetReport
from fedledger.metric_names import metric_name
from node.system.spreadsheet import as_csv, as_text
from p2p.files import write_atomic

_TITLES = {
    "accuracy": "{metric}",
    "rounds_to_target": "Rounds to target",
    "simulated_seconds_to_target": "Simulated seconds to target",
    "accuracy_mean": "Peers' {metric}",
    "worst_decile": "Worst decile",
    "selection": "Jain's index",
    "pay_correlation": "Pay correlation",
}


class Result(NamedTuple):
    labels: dict[str, str]
    seed: int
    report: DevnetReport

    def figures(self, target: float | None) -> dict[str, float | None]:
        rounds, fairness = self.report.rounds, self.report.fairness
        return {
            **rounds[-1].model_dump(include={"accuracy", "loss"}),
            **({} if target is None else self._to_reach(target)),
            **(fairness.model_dump(exclude={"equal_opportunity"}) if fairness else {}),
        }

    def _to_reach(self, target: float) -> dict[str, float | None]:
        names, seconds = ("rounds_to_target", "simulated_seconds_to_target"), 0.0
        for one in self.report.rounds:
            seconds += one.simulated_seconds or 0
            if one.accuracy is not None and one.accuracy >= target:
                return dict(zip(names, (one.round, round(seconds, 3)), strict=True))
        return dict.fromkeys(names)


def write_results(results: Sequence[Result], target: float | None, folder: Path) -> None:
    by_cell: dict[tuple[str, ...], list[Result]] = defaultdict(list)
    for result in results:
        by_cell[*result.labels.values()].append(result)
    by_round = (
        (one, r.model_dump(exclude={"model", "metric", "metrics"}))
        for one in results
        for r in one.report.rounds
    )
    write_atomic(folder / "runs.csv", _csv((one, one.figures(target)) for one in results))
    write_atomic(folder / "rounds.csv", _csv(by_round))
    write_atomic(folder / "table.md", _table(by_cell, target).encode())
    write_atomic(folder / "plots.html", _plots(by_cell).encode())


def _csv(rows: Iterable[tuple[Result, Mapping[str, object]]]) -> bytes:
    lines: list[tuple[object, ...]] = []
    for result, figures in rows:
        lines = lines or [(*map(as_text, result.labels), "seed", *figures)]
        lines.append((*map(_cell, result.labels.values()), result.seed, *figures.values()))
    return as_csv(iter(lines))


def _cell(label: str) -> object:
    try:
        return float(label)
    except ValueError:
        return as_text(label)


def _table(by_cell: Mapping[tuple[str, ...], list[Result]], target: float | None) -> str:
    first = next(iter(by_cell.values()))[0]
    shown = [name for name in _TITLES if name in first.figures(target)]
    metric = _metric_of(by_cell)
    titles = (_TITLES[name].format(metric=metric) for name in shown)
    rows = [[*first.labels, "Seeds", *(title[0].upper() + title[1:] for title in titles)]]
    rows.append(["---"] * len(rows[0]))
    for labels, own in by_cell.items():
        figures = [result.figures(target) for result in own]
        cells = (_spread([one[name] for one in figures], name) for name in shown)
        rows.append([*(html.escape(t).replace("|", "\\|") for t in labels), str(len(own)), *cells])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _metric_of(by_cell: Mapping[tuple[str, ...], list[Result]]) -> str:
    keys = {own[0].report.rounds[-1].metric for own in by_cell.values()}
    return html.escape(metric_name(keys.pop() if len(keys) == 1 else None))


def _spread(values: Sequence[float | None], name: str) -> str:
    """Seeds without a value, such as those that never reach the target, are counted apart."""
    known, digits = [v for v in values if v is not None], 1 if name.endswith("target") else 3
    if not known:
        return "never" if name.endswith("target") else "n/a"
    text = f"{fmean(known):.{digits}f}" + (f" ± {stdev(known):.{digits}f}" if known[1:] else "")
    return text if len(known) == len(values) else f"{text} ({len(known)} of {len(values)})"


def _plots(by_cell: Mapping[tuple[str, ...], list[Result]]) -> str:
    parts: list[str] = []
    for measure in ("accuracy", "loss"):
        title = _metric_of(by_cell) if measure == "accuracy" else measure
        figure = Figure(layout={"xaxis_title": "round", "yaxis_title": title})
        for labels, own in by_cell.items():
            values = defaultdict(list)
            for round_ in (one for result in own for one in result.report.rounds):
                if (value := getattr(round_, measure)) is not None:
                    values[round_.round].append(value)
            deviations = [stdev(seeds) if seeds[1:] else 0 for seeds in values.values()]
            figure.add_scatter(
                x=list(values),
                y=list(map(fmean, values.values())),
                error_y={"array": deviations, "thickness": 1},
                name=html.escape(", ".join(labels)),
            )
        parts.append(
            figure.to_html(full_html=False, include_plotlyjs=not parts, default_height=520)
        )
    return '<!doctype html><meta charset="utf-8"><title>Sweep</title>' + "".join(parts)
