"""The commands that read a federation: serve, audit, export and status."""

import json
from pathlib import Path
from typing import Any

import click

from fedledger.cli import common


@click.command()
@common.reader_options
@click.option("--port", type=common.PORT, default=common.DEFAULT_PORT, show_default=True)
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="Models need a token anywhere."
)
def serve(host: str, port: int, **place: Any) -> None:
    """Serve a federation's dashboard and REST API."""
    from fedledger.blocking import wait_for
    from node.api import server
    from node.system.concurrency import race
    from node.system.ports import listen, url_of

    federation = common.open_federation(**place)

    async def run() -> None:
        with listen(host, port) as listener:
            async with federation.follow(writable=True) as indexer:
                site, url = federation.site(indexer), url_of(listener)
                click.echo(
                    f"REST: {url}/docs\nDashboard: {url}/\nToken: in {site.home.token_path}\n"
                    f"Chain: {indexer.client.name}",
                    err=True,
                )
                await race(indexer.run(), server.serve(site, listener))

    wait_for(run())


@click.command()
@common.reader_options
@click.option("--archive", type=common.PATH, help="Audit this file; --rpc then confirms its head.")
@click.option("--federation-key", type=common.PATH, help="For --archive: a federation.key file.")
@click.option("--model", type=common.PATH, help="Also find the round that produced this file.")
@click.option("--task", help="Run this folder's code, to recompute the shared-set scores.")
@click.option("--data", type=common.PATH, help="For the task's load_shared().")
@click.option("--scores/--no-scores", default=True, help="Recompute them where that is possible.")
@click.option("--report", type=common.PATH, help="Also write the result to this HTML file.")
@common.json_option
@click.pass_context
def audit(
    context: click.Context,
    /,
    archive: Path | None,
    federation_key: Path | None,
    as_json: bool,
    **chosen: Any,
) -> None:
    """Recompute every committee, payout, aggregate and shared-set score.

    Exits with 0 if all is verified, 1 on a discrepancy, and 2 if something could not be checked.
    """
    from fedledger.auditing import audit_archive
    from fedledger.cli import display

    place = {name: chosen.pop(name) for name in ("dir", "invite", "rpc", "ipfs", "key")}
    if archive is None:
        if federation_key:
            raise click.UsageError("--federation-key goes with --archive")
        report = common.open_federation(**place).audit(**chosen)
    else:
        key: Path | bytes | None = federation_key
        if place["dir"] or place["invite"]:
            key = key or common.open_federation(**place).key()
        report = audit_archive(archive, key=key, rpc=place["rpc"], **chosen)
    if as_json:
        click.echo(report.model_dump_json(indent=2))
    else:
        display.audit_report(report)
    context.exit(("verified", "discrepancy", "unchecked").index(report.result))


@click.command()
@common.reader_options
@click.option("--round", "number", type=int, help="[default: the current model]")
@click.option("--task", help="The task's folder, if --dir lacks it or its frozen weights.")
@click.option("--out", type=common.PATH, help="The model's file, or the adapter's folder.")
@click.option(
    "--format",
    type=click.Choice(["safetensors", "peft", "xgboost"], False),
    default="safetensors",
    show_default=True,
    help="The whole state dict, a PEFT adapter, or trees as XGBoost's JSON.",
)
@click.option("--archive", type=common.PATH, help="Write all evidence, and no key, to this file.")
def export(
    number: int | None,
    task: str | None,
    out: Path | None,
    format: str,
    archive: Path | None,
    **place: Any,
) -> None:
    """Write a model, or an archive for audits."""
    if not (out or archive) or (number is not None and not out):
        raise click.UsageError("give --out for a model, or --archive for all rounds' evidence")
    federation = common.open_federation(**place)
    if out:
        origin = federation.export(out, number, task, format=format)
        click.echo(f"Wrote the model of round {origin.round}, {origin.model}, to {out}")
    if archive:
        head = federation.archive(archive, task)
        click.echo(
            f"Wrote {archive}, up to the block with hash {head}\n"
            "Models and updates in it are encrypted; the task's files and assets are not."
        )


@click.command()
@common.place_options
@common.json_option
def status(as_json: bool, **place: Any) -> None:
    """Show the round, whom it waits for, and the members."""
    from fedledger.blocking import wait_for
    from fedledger.cli import display
    from node import views

    async def run() -> None:
        async with common.open_federation(**place).follow() as indexer:
            view, peers = views.federation(indexer.ledger), views.peers(indexer.ledger)
            if as_json:
                members = [peer.model_dump(mode="json") for peer in peers]
                click.echo(json.dumps(view.model_dump(mode="json") | {"peers": members}, indent=2))
            else:
                display.status(view, peers, await indexer.decimals())
                found = views.proposals(indexer.ledger, indexer.now())
                if pending := [one for one in found if one.status in ("open", "passed")]:
                    display.proposals(pending)

    wait_for(run())


@click.command()
@click.argument("folders", type=common.PATH, nargs=-1)
@click.option("--dir", type=common.PATH, required=True, help="The folder to complete.")
@common.rpc_option
def pull(folders: tuple[Path, ...], dir: Path, rpc: str | None) -> None:
    """Copy the models and evidence that a folder lacks from running members and other FOLDERS."""
    if missing := common.open_federation(dir, None, rpc).pull(*folders):
        raise click.ClickException(
            f"at least {missing} blocks are still missing; name more members' folders, or ask a "
            "member that listens to start its node"
        )
    click.echo(f"{dir} has every model and all evidence so far.")


COMMANDS = [serve, audit, export, pull, status]
