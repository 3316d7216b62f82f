"""The command line. Each command imports what it needs when it runs, so that --help is quick."""

import atexit
import io
import os
import sys
from contextlib import suppress

import click

from fedledger.cli import amending, devnet, lifecycle, outsiders, readers, research
from fedledger.cli.common import Group

group = Group(
    "fedledger",
    help="Federated learning with no server to trust. Try `fedledger devnet` first.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    commands=[
        devnet.devnet,
        *readers.COMMANDS,
        *lifecycle.COMMANDS,
        *amending.COMMANDS,
        *outsiders.COMMANDS,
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
        if not isinstance(stop.code, int):
            raise
        # A training step cannot be interrupted, and tearing torch down is slow and noisy.
        atexit._run_exitfuncs()
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(stop.code)
