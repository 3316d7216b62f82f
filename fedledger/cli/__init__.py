"""The command line. Each command imports what it needs when it runs, so that --help is quick."""

import io
import os
import sys
import threading

import click

from fedledger.cli import amending, devnet, lifecycle, readers, research
from fedledger.cli.common import Group
from node.system.tuning import exempt_from_collection

group = Group(
    "fedledger",
    help="Federated learning with no server to trust. Try `fedledger devnet` first.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    commands=[
        devnet.devnet,
        *readers.COMMANDS,
        *lifecycle.COMMANDS,
        *amending.COMMANDS,
        *research.COMMANDS,
    ],
)
click.version_option(package_name="fedledger")(group)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Names need not fit the terminal's encoding.
    try:
        group()
    except SystemExit as stop:
        if threading.active_count() > 1 and isinstance(stop.code, int):
            # A training step cannot be interrupted, and must not hold the exit up.
            sys.stdout.flush()
            os._exit(stop.code)
        exempt_from_collection()
        raise
