"""Prints the tables of docs/performance.md. Run it on a machine that is otherwise idle."""

import importlib
import os
import tempfile
from pathlib import Path

import click

PARTS = (
    *("flower", "shapley", "privacy", "costs", "links"),
    *("nodes", "founding", "scale", "history", "commands"),
)


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--repeats", default=3, help="Seeds for the comparisons with Flower.")
def main(parts, repeats):
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for part in parts or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            importlib.import_module(part).run(Path(scratch), range(101, 101 + repeats))


main()
