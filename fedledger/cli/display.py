"""Everything that the commands print for people."""

import shlex
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Self, TextIO

from rich import box
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from fedledger.metric_names import metric_name

if TYPE_CHECKING:
    from devnet.report import DevnetReport, RoundResult
    from node.audit.contributions import Contribution
    from node.audit.report import Report
    from node.chain.ledger import Ledger
    from node.learning.table.infer import Inference
    from node.runtime.benefit import Benefit
    from node.runtime.preflight import Check
    from node.views import FederationView, PeerView, ProposalView

QUIET_SECONDS = 5


class DevnetProgress:
    """A live line on a terminal; in a log, a line now and then while a round drags on."""

    def __init__(self, rounds: int) -> None:
        self._rounds, self._console = rounds, _console(stderr=True)
        # No refresh thread: the launcher forks.
        self._live = Live(
            Text("Loading the task…"),
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._spoke_at = time.monotonic()

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start(refresh=True)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._live.stop()

    def waiting(self, ledger: Ledger) -> None:
        now, live = time.monotonic(), self._console.is_terminal
        if now - self._spoke_at < (0.05 if live else QUIET_SECONDS):
            return
        self._spoke_at = now
        due = (
            sorted(ledger.due)
            if ledger.attempts or ledger.due
            else [m.id for m in ledger.members if not m.staked]
        )
        number = len(ledger.settled) + 1
        line = f"round {number}/{self._rounds}  {ledger.phase.label}: waiting for "
        line += _some([ledger.members[member].name for member in due])
        if due and live:
            self._live.update(Text(line, "dim"), refresh=True)
        elif due:
            self._console.print(line)

    def note(self, message: str) -> None:
        self._console.print(_plain(message))

    def settled(self, result: RoundResult) -> None:
        self._spoke_at = time.monotonic()
        self._console.print(
            f"round {result.round:>{len(str(self._rounds))}}/{self._rounds}  "
            f"{_metrics(result.metrics)}loss {_number(result.loss)}  "
            f"{result.accepted}/{result.updates} accepted  "
            f"{result.gas:>9,} gas  {result.seconds:.1f} s" + "  on appeal" * result.appealed
        )


def devnet_summary(report: DevnetReport, file: TextIO) -> None:
    console, total = _console(file=file), sum(peer.rewards for peer in report.peers) or 1
    rows = [
        (
            *(peer.name, _short(peer.address), peer.behaviour, str(peer.weight)),
            *(f"{peer.reputation:.2f}", _tokens(peer.rewards, 18), f"{peer.rewards / total:.1%}"),
        )
        for peer in report.peers
    ]
    console.print(
        _table(("peer", "address", "behaviour"), ("weight", "reputation", "rewards", "share"), rows)
    )
    if fair := report.fairness:
        console.print(
            f"Peers' {metric_name(report.rounds[-1].metric)} "
            f"{_number(fair.accuracy_mean)} ± {_number(fair.accuracy_spread)}, "
            f"worst decile {_number(fair.worst_decile)}\n"
            f"Jain's index of selection {_number(fair.selection)}, "
            f"correlation of pay with contribution {_number(fair.pay_correlation)}"
        )
        if fair.equal_opportunity:
            gaps = ", ".join(map(_number, fair.equal_opportunity))
            console.print(f"Equal-opportunity difference, by class: {gaps}")
    if report.config["speeds"] or report.config["availability"] < 1:
        seconds = sum(one.simulated_seconds or 0 for one in report.rounds)
        console.print(f"Simulated time spent waiting for trainers: {seconds:,.0f} s")
    if report.backdoor_success is not None:
        console.print(f"The backdoor works on {report.backdoor_success:.1%} of test samples.")
    if not report.config["secure_aggregation"]:
        console.print("Updates were open: every peer could read each of them.")
    run = shlex.quote(report.dir)
    console.print(
        f"Model {report.model}\n\nTry next:\n"
        f"  fedledger audit  --dir {run}\n"
        f"  fedledger serve  --dir {run}\n"
        f"  fedledger export --dir {run} --out model.safetensors\n"
        "  fedledger devnet --misbehave sign-flip=2,free-ride=1"
    )


def status(view: FederationView, peers: Sequence[PeerView], decimals: int) -> None:
    console, names = _console(), {peer.address: _plain(peer.name) for peer in peers}
    console.print(f"Federation {view.address} on chain {view.chain_id}, at block {view.block}")
    if view.ending:
        console.print(f"Ended in round {view.round} of {view.rounds}: {view.ending}")
    elif view.deadline is None:
        console.print(f"Not begun: {sum(peer.stake > 0 for peer in peers)} members have joined")
    else:
        console.print(
            f"Round {view.round} of {view.rounds}, {view.phase}: waiting for "
            f"{_some([names[address] for address in view.waiting_for])} until "
            f"{datetime.fromtimestamp(view.deadline, UTC):%Y-%m-%d %H:%M:%S} UTC"
        )
    console.print(
        f"Budget {_tokens(view.budget, decimals)} of token {view.token}\nModel {view.model}"
    )
    if view.open_membership:
        console.print(f"Anyone can join with a stake of {_tokens(view.stake, decimals)}")
    if view.model_price:
        price, proceeds = (_tokens(one, decimals) for one in (view.model_price, view.proceeds))
        console.print(f"A model costs {price}, and sales have brought {proceeds}")
    odds(view)
    rows = [
        (
            *(peer.name, _short(peer.address), peer.status, f"{peer.reputation:.2f}"),
            *(_tokens(amount, decimals) for amount in (peer.stake, peer.rewards, peer.claimable)),
        )
        for peer in peers
    ]
    console.print(
        _table(
            ("member", "address", "status"), ("reputation", "stake", "rewards", "claimable"), rows
        )
    )


def odds(view: FederationView) -> None:
    _console().print(view.secrecy)
    for case in view.odds:
        _console().print(
            f"If {case.hostile} of {case.members} members collude, they hold most of the "
            f"{min(view.seats, case.members)} validators in {_percent(case.majority)} of rounds, "
            f"and win despite an appeal in {_percent(case.capture)}. The chance that they do "
            f"so at least once in {view.rounds} rounds is {_percent(case.capture_in_run)}."
            + f" That they ever hold every share of an update is {_percent(case.exposure_in_run)}."
            * view.secure_aggregation
        )


def proposals(found: Sequence[ProposalView]) -> None:
    words = {
        "open": "Members vote with `fedledger vote {0.number}`.",
        "expired": "It has expired.",
        "passed": "It has passed, and applies from the next round.",
        "enacted": "It was enacted after round {0.after_round}.",
        "lapsed": "It passed, but no longer applied when its turn came.",
    }
    for one in found:
        votes = f"{len(one.in_favour)} in favour, {len(one.against)} against"
        line = f"Proposal {one.number}: {_plain(one.summary)} ({votes})."
        _console().print(line, words[one.status].format(one))
    if not found:
        _console().print("Nobody has proposed an amendment.")


def audit_report(report: Report) -> None:
    console = _console()
    console.print(
        f"Chain {report.chain_id}, contract {report.contract}\n"
        f"Head {report.head_hash} (block {report.head_block})"
        + (f", confirmed by {report.head_confirmed_by}" if report.head_confirmed_by else "")
    )
    right = ", ".join(f"{count} {kind}" for kind, count in report.checked.items())
    console.print(f"Found right: {right or 'nothing'}")
    if origin := report.model:
        console.print(f"The file is the model of round {origin.round}, {origin.model}")
        console.print(f"Attested by {', '.join(origin.attesters) or 'the owner'}")
        rows = [(one.name, one.address, f"{one.share:.1%}") for one in origin.contributors]
        console.print(_table(("contributor", "address"), ("share",), rows))
    for amendment in report.amendments:
        console.print(f"Amended after round {amendment.after_round}: {_plain(amendment.summary)}")
    for earlier in report.predecessors:
        console.print(f"It goes back to round {earlier.round} of {earlier.federation}")
    console.print("Not proved:\n" + "\n".join(f"  {claim}" for claim in report.not_proved))
    for incident in report.incidents:
        console.print(f"INCIDENT {_plain(incident)}")
    for finding in report.findings:
        console.print(f"{finding.kind.upper()} {_plain(str(finding))}")
    colours = {"verified": "green", "discrepancy": "red", "unchecked": "yellow"}
    console.print(Text(report.verdict, colours[report.result]))
    if report.incidents:
        console.print(
            f"Misbehaviour is a separate matter: see the incidents ({len(report.incidents)})."
        )


def contributions(rows: Sequence[Contribution], measures: Sequence[str]) -> None:
    cells = [(one.name, *(f"{one.worth[name]:.4f}" for name in measures)) for one in rows]
    _console().print(_table(("member",), measures, cells))


def table_task(found: Inference, folder: Path) -> None:
    console, label = _console(), found.table.label
    goal = "classification" if label.kind == "category" else "regression"
    console.print(f"Wrote {folder}: {goal} of {label.name!r}, from {found.rows} rows.")
    console.print("Every member will see the following. Read it before you pass the folder on.")
    rows = [
        (c.name, f"categories: {', '.join(c.values)}")
        if c.kind == "category"
        else (
            c.name,
            f"mean {c.mean:g}, deviation {c.deviation:g}"
            + "; 0 counts as not measured" * c.positive,
        )
        for c in (label, *found.table.columns)
    ]
    console.print(_table(("column", "shared"), (), rows))
    if label.kind == "category" and len(label.values) == 2:
        console.print(f"Sensitivity will be that of finding {label.values[1]!r}.")
    if found.withheld or found.left_out:
        console.print("For you alone:")
    for name, count in found.withheld.items():
        console.print(
            f"In {name!r}, {count} rows have values too rare to share; they count as (other)."
        )
    for name, reason in found.left_out.items():
        console.print(f"Left out {name!r}: {reason}.")


def checks(results: Iterable[Check]) -> None:
    for check in results:
        _console().print(
            f"{'ok  ' if check.passed else 'FAIL'}  {check.name:<10}  {_plain(check.detail)}"
        )


def benefit(result: Benefit) -> None:
    console = _console()
    console.print(
        f"After {result.rounds} rounds, on your {result.holdout_samples} held-out samples:"
    )
    rows = [
        (name, *map(_number, measure.metrics.values()), _number(measure.loss))
        for name, measure in (("the federation's", result.federated), ("yours alone", result.alone))
    ]
    console.print(_table(("model",), (*map(metric_name, result.federated.metrics), "loss"), rows))
    console.print("Next: `fedledger export`, `fedledger claim` and `fedledger leave`.")


def _console(file: TextIO | None = None, stderr: bool = False) -> Console:
    return Console(
        file=file, stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True
    )


def _table(left: Sequence[str], right: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in (*left, *right):
        table.add_column(heading, justify="right" if heading in right else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_plain(cell)) for cell in row))
    return table


def _plain(text: str) -> str:
    """Others' text must not steer the terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - 4} more" if len(names) > 4 else ""
    return (", ".join(names[:4]) or "nobody") + more


def _short(address: str) -> str:
    return address[:10]


def _number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}"


def _metrics(metrics: Mapping[str, float | None]) -> str:
    return "".join(f"{metric_name(key)} {_number(value)}  " for key, value in metrics.items())


def _percent(chance: float) -> str:
    return "under 0.1%" if 0 < chance < 0.001 else f"{chance:.1%}"


def _tokens(units: int, decimals: int) -> str:
    return f"{Decimal(units).scaleb(-decimals):,.2f}"
