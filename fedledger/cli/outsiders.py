"""The commands that open a federation to outsiders: publish and buy."""

from pathlib import Path
from typing import Any

import click

from fedledger.cli import common


@click.command()
@click.option("--dir", type=common.PATH, required=True, help="The owner's or a member's folder.")
@click.option("--out", type=common.PATH, default="public.invite", show_default=True)
@common.rpc_option
def publish(dir: Path, out: Path, rpc: str | None) -> None:
    """Write the file with which anyone can join an open federation, or buy a model."""
    federation = common.open_federation(dir, None, rpc)
    federation.publish(out)
    if price := federation.status().model_price:
        click.echo(f"With {out}, anyone can buy a model for {federation.in_tokens(price)}.")
    else:
        click.echo(f"With {out} and the task's folder, anyone can join, and read every model.")


@click.command()
@click.option("--invite", type=common.PATH, required=True, help="From `fedledger publish`.")
@common.key_option
@click.option("--out", type=common.PATH, required=True, help="The model's file.")
@click.option(
    "--format",
    type=click.Choice(["safetensors", "xgboost"], False),
    default="safetensors",
    show_default=True,
)
@click.option("--task", help="The task's folder, if the model has frozen weights.")
@click.option("--again", is_flag=True, help="Pay for the current model, after an earlier one.")
@common.rpc_option
@common.ipfs_option
def buy(invite: Path, key: Path, rpc: str | None, ipfs: str | None, **chosen: Any) -> None:
    """Pay the price that `fedledger status` shows, and get the federation's current model."""
    from fedledger.federation import Federation

    own = common.load_key(key)
    origin = Federation.from_invite(invite, own, rpc=rpc, ipfs=ipfs).buy(own, **chosen)
    click.echo(f"Wrote the model of round {origin.round}, {origin.model}, to {chosen['out']}")


COMMANDS = [publish, buy]
