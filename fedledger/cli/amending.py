"""The commands that change a running federation: propose, vote and fund."""

from pathlib import Path
from typing import Any

import click

from fedledger.cli import common


@click.command()
@click.argument("change")
@click.argument("given", nargs=-1, metavar="[ARGUMENTS]...")
@click.option("--dir", type=common.PATH, required=True, help="The owner's or a node's folder.")
@common.rpc_option
@common.key_option
def propose(change: str, given: tuple[str, ...], dir: Path, rpc: str | None, key: Path) -> None:
    """Put an amendment to the members' vote. CHANGE is one of:

    \b
    remove MEMBER            Also rotates the federation's key.
    replace-key MEMBER CARD  For a lost key. The member keeps its record, stake and rewards.
    weight MEMBER WEIGHT
    settings KEY=VALUE...    Of training, such as learning_rate.
    rounds COUNT             Adds so many. The owner pays for them.
    end

    A MEMBER is a name or an address. `admit` proposes a new member.
    """
    from fedledger.cli import display

    arguments = [common.parse_overrides(given)] if change.lower() == "settings" else given
    federation = common.open_federation(dir, None, rpc)
    display.proposals([federation.propose(common.load_key(key), change, *arguments)])


@click.command()
@click.argument("number", type=int, required=False)
@click.option("--against", is_flag=True, help="Vote no, or take a yes back.")
@common.place_options
@click.option("--key", type=common.PATH, help="Your keystore file.")
def vote(number: int | None, against: bool, key: Path | None, **place: Any) -> None:
    """Vote for the proposal of that NUMBER. Without one, list the proposals."""
    from fedledger.cli import display

    federation = common.open_federation(**place)
    if number is None:
        display.proposals(federation.proposals())
    elif key is None:
        raise click.UsageError("voting needs --key")
    else:
        display.proposals([federation.vote(common.load_key(key), number, not against)])


@click.command()
@common.place_options
@common.key_option
def fund(key: Path, **place: Any) -> None:
    """As the owner, top the budget up for all rounds to come, proposed ones included."""
    federation = common.open_federation(**place)
    click.echo(f"Paid in {federation.in_tokens(federation.fund(common.load_key(key)))}.")


COMMANDS = [propose, vote, fund]
