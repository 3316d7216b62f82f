"""The command line. Each command imports what it needs when it runs, so that --help is quick."""

import gc
import io
import os
import sys
import threading

import click

from fedledger.cli import devnet, lifecycle, readers, research
from fedledger.cli.common import Group

group = Group(
    "fedledger",
    help="Federated learning with no server to trust. Try `fedledger devnet` first.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    commands=[devnet.devnet, *readers.COMMANDS, *lifecycle.COMMANDS, *research.COMMANDS],
)
click.version_option(package_name="fedledger")(group)


def main() -> None:
    # Importing torch and py-evm makes millions of lasting objects; do not keep rescanning them.
    gc.set_threshold(50_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Names need not fit the terminal's encoding.
    try:
        group()
    except SystemExit as stop:
        if threading.active_count() > 1 and isinstance(stop.code, int):
            # A training step cannot be interrupted, and must not hold the exit up.
            sys.stdout.flush()
            os._exit(stop.code)
        gc.freeze()
        raise
