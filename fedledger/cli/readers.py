"""The commands that read a federation: serve, audit, export and status."""

import json
from pathlib import Path
from typing import Any

import click

from fedledger.cli import common


@click.command()
@common.reader_options
@click.option("--port", type=common.PORT, default=common.DEFAULT_PORT, show_default=True)
@click.option("--host", default="127.0.0.1", show_default=True, help="REST shows only public data.")
def serve(host: str, port: int, **place: Any) -> None:
    """Serve a federation's REST API."""
    from fedledger.blocking import wait_for
    from node.api import app
    from node.concurrency import race
    from node.ports import listen, url_of

    federation = common.open_federation(**place)

    async def run() -> None:
        with listen(host, port) as listener:
            async with federation.follow(writable=True) as follower:
                click.echo(f"REST: {url_of(listener)}/docs\nChain: {follower.rpc.name}", err=True)
                await race(follower.run(), app.serve(app.create_app(follower), listener))

    wait_for(run())


@click.command()
@common.reader_options
@click.option("--model", type=common.PATH, help="Also find the round that produced this file.")
@common.json_option
@click.pass_context
def audit(context: click.Context, /, model: Path | None, as_json: bool, **place: Any) -> None:
    """Recompute every committee, payout and aggregate.

    Exits with 0 if all is verified, 1 on a discrepancy, and 2 if something could not be checked.
    """
    from fedledger.cli import display

    report = common.open_federation(**place).audit(model)
    if as_json:
        click.echo(report.model_dump_json(indent=2))
    else:
        display.audit_report(report)
    context.exit(("verified", "discrepancy", "unchecked").index(report.result))


@click.command()
@common.reader_options
@click.option("--round", "number", type=int, help="[default: the current model]")
@click.option("--task", help="Where to get frozen weights, if --dir does not have them.")
@click.option("--out", type=common.PATH, required=True, help="The .safetensors file to write.")
def export(number: int | None, task: str | None, out: Path, **place: Any) -> None:
    """Write a model as a state dict in safetensors."""
    origin = common.open_federation(**place).export(out, number, task)
    click.echo(f"Wrote the model of round {origin.round}, {origin.model}, to {out}")


@click.command()
@common.place_options
@common.json_option
def status(as_json: bool, **place: Any) -> None:
    """Show the round, whom it waits for, and the members."""
    from fedledger.blocking import wait_for
    from fedledger.cli import display
    from node.api import views

    async def run() -> None:
        async with common.open_federation(**place).follow() as follower:
            view, peers = views.federation(follower.ledger), views.peers(follower.ledger)
            if as_json:
                members = [peer.model_dump(mode="json") for peer in peers]
                click.echo(json.dumps(view.model_dump(mode="json") | {"peers": members}, indent=2))
            else:
                display.status(view, peers, await follower.token.read("decimals"))

    wait_for(run())


COMMANDS = [serve, audit, export, status]
