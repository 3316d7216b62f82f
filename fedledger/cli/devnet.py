"""`fedledger devnet`."""

import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from devnet.misbehave import CHEATS
from fedledger.cli import common

if TYPE_CHECKING:
    from devnet.options import Options
    from devnet.report import DevnetReport


@click.command()
@click.option(
    "--task", default="digits", show_default=True, help="digits, fashion-mnist or a folder."
)
@click.option("--data", type=common.PATH, multiple=True, help="One to split, or one for each peer.")
@click.option("--peers", type=click.IntRange(2, 1024), help="[default: 8]")
@click.option("--rounds", type=click.IntRange(min=1), help="[default: the task's, or 10]")
@click.option("--partition", help="iid (the default), dirichlet:ALPHA or labels:COUNT.")
@click.option(
    "--misbehave",
    default="",
    metavar="NAME[:STRENGTH]=COUNT,…",
    help=", ".join(CHEATS) + ".",
)
@click.option("--speeds", type=float, metavar="RATIO", help="Of the fastest peer to the slowest.")
@click.option(
    "--availability", default=1.0, metavar="SHARE", help="Of rounds, for the least present peer."
)
@common.set_option
@click.option("--rpc", metavar="URL", help="Use a local development chain, such as anvil.")
@common.ipfs_option
@click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Fixes keys, salts and batches."
)
@click.option("--dir", type=common.PATH, help="A new folder for the run.  [default: under runs/]")
@click.option("--resume", is_flag=True, help="Go on with the run in --dir, up to --rounds in all.")
@common.from_options
@click.option("--workers", type=click.IntRange(min=1), help="Processes.  [default: one a core]")
@click.option("--ray", metavar="ADDRESS", help="Place the workers on this Ray cluster.")
@click.option("--device", help="A torch device.  [default: cpu, or cuda on a cluster with GPUs]")
@common.precision_option
@click.option(
    "--port",
    type=common.PORT,
    help="Serve the dashboard and REST on this port while the run lasts.",
)
@click.option("--serve", is_flag=True, help="Serve those and the chain, also after the end.")
@common.json_option
@click.pass_context
def devnet(
    context: click.Context,
    /,
    resume: bool,
    start_from: Path | None,
    federation_key: Path | None,
    dir: Path | None,
    rounds: int | None,
    pairs: tuple[str, ...],
    port: int | None,
    serve: bool,
    as_json: bool,
    **chosen: Any,
) -> None:
    """Run a whole federation on this machine."""
    from devnet.chain.process import ChainProcess
    from devnet.options import Options
    from fedledger.cli import display
    from node.system.ports import LOOPBACK, listen, url_of

    inherited = None
    if resume:
        options = _resumed(context, dir, chosen["workers"])
    else:
        if start_from:
            from fedledger.succession import inheritance_from

            inherited = inheritance_from(start_from, federation_key)
            chosen["model_seed"] = inherited.seed
        overrides = common.parse_overrides(pairs, rounds)
        options = Options(dir or _new_folder(), overrides=overrides, **chosen)
    settings = options.checked_settings()
    with ExitStack() as stack:
        listener = None
        if serve or port is not None:
            listener = stack.enter_context(
                listen(LOOPBACK, common.DEFAULT_PORT if port is None else port)
            )
            click.echo(f"REST: {url_of(listener)}/docs\nDashboard: {url_of(listener)}/", err=True)
        stdout = stack.enter_context(common.reserved_stdout())
        progress = stack.enter_context(display.DevnetProgress(rounds or settings.rounds))

        def finished(report: DevnetReport, rpc: str) -> None:
            progress.close()
            if as_json:
                print(report.model_dump_json(indent=2), file=stdout)
            else:
                display.devnet_summary(report, stdout)
            stdout.flush()
            if serve:
                click.echo(f"Still serving; the chain is at {rpc}. Ctrl-C stops.", err=True)

        if chain := None if options.rpc else ChainProcess():
            stack.callback(chain.stop)
        from devnet.launcher import Launcher, Resumption

        origin = Resumption(rounds) if resume else inherited
        Launcher(options, settings, progress, chain, origin).run(finished, listener, serve)


def _resumed(context: click.Context, folder: Path | None, workers: int | None) -> Options:
    from devnet.options import Options

    free = ("resume", "dir", "rounds", "workers", "port", "serve", "as_json")
    for option in context.command.params:
        is_given = context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE
        if is_given and option.name not in free:
            raise click.UsageError(f"--resume keeps the run's own options; drop {option.opts[0]}")
    if folder is None:
        raise click.UsageError("--resume needs the run's --dir")
    options = Options.of_run(folder)
    return replace(options, workers=workers or options.workers)


def _new_folder() -> Path:
    stamp = time.strftime("%Y%m%d-%H%M%S")
    names = (Path("runs", stamp + (f"-{number}" if number else "")) for number in range(1000))
    return next(name for name in names if not name.exists())
