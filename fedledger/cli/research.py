"""The commands that compare methods, and find a watermark."""

import json
from pathlib import Path
from typing import Any

import click

from fedledger.cli import common
from node.config.choices import CONTRIBUTION_METRICS


@click.command()
@click.argument("grid", type=common.PATH)
@click.option("--dir", type=common.PATH, help="For the results.  [default: runs/ and GRID's name]")
@click.option("--jobs", type=click.IntRange(min=1), help="Runs at once.  [default: one a core]")
def sweep(grid: Path, dir: Path | None, jobs: int | None) -> None:
    """Run a devnet for each combination and seed in GRID. Run it again to resume."""
    from fedledger.sweep.runner import run_sweep

    folder = run_sweep(grid, dir, jobs=jobs, progress=lambda line: click.echo(line, err=True))
    click.echo((folder / "table.md").read_text("utf-8"))
    click.echo(f"Wrote runs.csv, rounds.csv, table.md and plots.html to {folder}", err=True)


@click.command()
@common.reader_options
@click.option(
    "--measure",
    "measures",
    multiple=True,
    default=("path-integral", "leave-one-out"),
    show_default=True,
    help=", ".join(CONTRIBUTION_METRICS.defaults) + ".",
)
@click.option("--task", help="The task's folder, unless it is built in. Its code is run.")
@click.option("--data", type=common.PATH, help="For the task's load_shared().")
@common.json_option
def contributions(
    measures: tuple[str, ...], task: str | None, data: Path | None, as_json: bool, **place: Any
) -> None:
    """Measure each member's contribution to a stored run."""
    from fedledger.cli import display

    with common.reserved_stdout():
        found = common.open_federation(**place).contributions(*measures, task=task, data=data)
    if as_json:
        click.echo(json.dumps({"members": [one.model_dump() for one in found]}, indent=2))
    else:
        display.contributions(found, measures)


@click.command()
@common.reader_options
@click.option("--model", type=common.PATH, required=True, help="The .safetensors file.")
@click.option("--proof", metavar="HEX", help="A member's proof.  [default: that of --key]")
@common.json_option
@click.pass_context
def watermark(
    context: click.Context, /, model: Path, proof: str | None, as_json: bool, **place: Any
) -> None:
    """Look for a member's fedipr watermark in a model. Exits with 1 if it is not there."""
    if not (proof or place["key"]):
        raise click.UsageError("give the member's --key, or its --proof")
    found = common.open_federation(**place).watermark(model, proof or common.load_key(place["key"]))
    if as_json:
        click.echo(found.model_dump_json(indent=2))
    else:
        click.echo(
            f"{model} {'has' if found.is_present else 'does not have'} the watermark of "
            f"{found.name!r} ({found.member}): {found.matching} of {found.bits} bits match, "
            f"which has a chance of {found.chance:.1g} in a model without it.\n"
            f"With this --proof, others can check that, and also erase it: {found.proof}"
        )
    context.exit(0 if found.is_present else 1)


COMMANDS = [sweep, contributions, watermark]
