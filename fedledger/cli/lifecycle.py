"""The commands of a real federation: from init and create to claim, leave and predict."""

import codecs
import re
import shlex
from pathlib import Path
from typing import Any

import click

from fedledger.cli import common


@click.command()
@click.argument("folder", type=common.PATH)
@click.option("--csv", type=common.PATH, help="Make a table task from this CSV or spreadsheet.")
@click.option("--label", metavar="COLUMN", help="The column to predict.")
@click.option(
    "--regression/--classification", default=None, help="[default: by the label's values]"
)
@click.option("--ignore", metavar="COLUMN", multiple=True, help="Leave a column out.")
@click.option("--categorical", metavar="COLUMN", multiple=True, help="Its numbers are codes.")
@click.option("--sensitive", metavar="COLUMN", help="Report equal opportunity across its groups.")
@click.option("--trees", is_flag=True, help="Gradient-boosted trees, and not a neural network.")
def init(folder: Path, csv: Path | None, **choices: Any) -> None:
    """Start a task folder."""
    from fedledger.cli import display
    from fedledger.scaffold import init_task

    found = init_task(folder, csv, **choices)
    if found is None:
        click.echo(f"Wrote {folder / 'task.py'}. Put your model and data loader in it.")
    else:
        display.table_task(found, folder)
    arguments = shlex.join(["--task", str(folder), "--data", str(csv or "PATH")])
    click.echo(f"Try it with: fedledger devnet {arguments}")


@click.command()
@click.argument("file", type=common.PATH)
def key(file: Path) -> None:
    """Make a keystore, unless FILE exists, and print its public card for the owner."""
    from node.identity.keys import Key

    if file.exists():
        made = common.load_key(file)
    else:
        made = Key.generate()
        made.save(file, common.passphrase(file, new=True))
        click.echo(f"Wrote {file}. Back it up: it alone holds your stake and rewards.", err=True)
    click.echo(f"Address {made.address}. Its card, which is no secret:", err=True)
    click.echo(made.card)


@click.command()
@click.option("--task", required=True, help="The task's folder.")
@click.option("--dir", type=common.PATH, required=True, help="A new folder for the owner's copy.")
@click.option("--rpc", metavar="URL", required=True, help="The chain's JSON-RPC endpoint.")
@common.key_option
@click.option("--token", metavar="ADDRESS", help="Pay in this ERC-20.  [default: deploy one]")
@click.option("--rounds", type=click.IntRange(min=1))
@common.set_option
@common.from_options
@common.ipfs_option
@click.option(
    "--confirmations", type=click.IntRange(0, 100), help="[default: 2; 0 on a local chain]"
)
def create(key: Path, rounds: int | None, pairs: tuple[str, ...], **chosen: Any) -> None:
    """Deploy a federation and fund its budget."""
    from fedledger.cli import display
    from fedledger.federation import Federation

    settings = common.parse_overrides(pairs, rounds)
    view = Federation.create(key=common.load_key(key), settings=settings, **chosen).status()
    click.echo(f"Federation {view.address} on chain {view.chain_id}, paying in {view.token}")
    display.odds(view)
    click.echo("Next, `fedledger admit` each member's card.")


@click.command()
@click.argument("card")
@click.option("--dir", type=common.PATH, required=True, help="The owner's folder.")
@click.option("--key", type=common.PATH, help="The owner's keystore.")
@click.option("--name", help="Public, on the chain.")
@click.option(
    "--weight", type=int, help="Its say in the mean and the draw, such as its agreed rows."
)
@click.option(
    "--fund",
    is_flag=False,
    flag_value="0.1",
    metavar="[COINS]",
    help="Top it up to its stake, and to this much for gas.  [default: 0.1]",
)
@click.option("--auditor", is_flag=True, help="Only pass on the federation's key; admit nobody.")
@click.option("--out", type=common.PATH, help="The invite to write.  [default: NAME.invite]")
@common.rpc_option
def admit(
    card: str,
    dir: Path,
    key: Path | None,
    auditor: bool,
    out: Path | None,
    rpc: str | None,
    **terms: Any,
) -> None:
    """Admit a member, and write the invite that only its key opens."""
    federation = common.open_federation(dir, None, rpc)
    out = out or Path(re.sub(r"\W+", "-", terms["name"] or "auditor").strip("-") + ".invite")
    if auditor:
        address = federation.invite_auditor(card, out)
    elif key is None or terms["name"] is None or terms["weight"] is None:
        raise click.UsageError("admitting a member needs --key, --name and --weight")
    else:
        address = federation.admit(common.load_key(key), card, out, **terms)
    for one in () if auditor else federation.proposals():
        if one.change == "admit" and one.status == "open" and address in one.summary:
            click.echo(
                f"The federation has begun, so the members must `fedledger vote {one.number}`."
            )
    click.echo(f"Send {out} to {address}" + ("." if auditor else ", with the task's folder."))


@click.command()
@click.option("--invite", type=common.PATH, required=True)
@common.key_option
@click.option("--task", required=True, help="Your copy of the task's folder.")
@click.option("--data", type=common.PATH, help="Your data, as the task's load_data() takes it.")
@click.option("--holdout", type=common.PATH, help="Data to score on.  [default: a part of --data]")
@click.option("--dir", type=common.PATH, required=True, help="The node's folder; always the same.")
@common.rpc_option
@common.ipfs_option
@click.option("--confirmations", type=click.IntRange(0, 100), help="[default: the invite's]")
@click.option(
    "--listen", metavar="HOST:PORT", help="Accept members here.  [default: only dial out]"
)
@click.option("--url", help="The address that they dial, if it is not that of --listen.")
@click.option("--tls-cert", type=common.PATH, help="Listen with TLS (PEM).")
@click.option("--tls-key", type=common.PATH)
@click.option(
    "--port", type=common.PORT, help="Serve the dashboard, REST and /metrics on loopback."
)
@click.option("--device", default="cpu", show_default=True, help="A torch device.")
@common.precision_option
@click.option("--name", help="For joining an open federation: public, on the chain.")
@click.option("--rejoin", is_flag=True, help="Stake again after leaving.")
@click.option(
    "--stay",
    type=click.FloatRange(min=0),
    default=600,
    show_default=True,
    metavar="SECONDS",
    help="After the end and without IPFS, serve the owner and absent members for so long at most.",
)
@click.option("--check", is_flag=True, help="Only check that everything is ready; stake nothing.")
@click.pass_context
def node(context: click.Context, /, key: Path, check: bool, **chosen: Any) -> None:
    """Take part in a federation until it ends."""
    secret = common.load_key(key)

    from fedledger.cli import display
    from fedledger.member import check_node, run_node
    from node.runtime.logs import log_to_stderr
    from node.runtime.startup import NodeConfig

    log_to_stderr()
    if check:
        checks = check_node(NodeConfig(**chosen), secret)
        display.checks(checks)
        context.exit(0 if all(one.passed for one in checks) else 1)
    if benefit := run_node(NodeConfig(**chosen), secret):
        display.benefit(benefit)


@click.command()
@common.place_options
@common.key_option
def claim(key: Path, **place: Any) -> None:
    """Collect your rewards or, as the owner after the end, the unspent budget."""
    federation, own = common.open_federation(**place), common.load_key(key)
    click.echo(f"Claimed {federation.in_tokens(federation.claim(own))}.")
    if (view := federation.status()).owner == own.address and view.budget:
        click.echo(
            f"The budget of {federation.in_tokens(view.budget)} comes back when the federation "
            "ends. `fedledger propose end` asks for that now."
        )


@click.command()
@common.place_options
@common.key_option
def leave(key: Path, **place: Any) -> None:
    """Leave and take your stake back."""
    federation = common.open_federation(**place)
    if stake := federation.leave(common.load_key(key)):
        click.echo(f"Left, with a stake of {federation.in_tokens(stake)}. Rewards stay claimable.")
    else:
        click.echo("Left. An open federation keeps the stake until it ends; then leave again.")


@click.command()
@click.option("--task", required=True, help="A table task's folder. Its code is run.")
@click.option("--model", type=common.PATH, required=True, help="From `fedledger export`.")
@click.option("--csv", type=common.PATH, required=True, help="The rows; they need no label.")
@click.option("--id", metavar="COLUMN", help="Copy this column.  [default: the file's identifier]")
@click.option("--out", type=common.PATH, help="A new CSV file.  [default: standard output]")
def predict(**chosen: Any) -> None:
    """Predict each row of a table: every class's probability, or a number."""
    from fedledger import prediction
    from node.learning.table.prediction import as_csv

    with common.reserved_stdout():
        frame = prediction.predict(**chosen)
    if chosen["out"] is None:
        click.echo(as_csv(frame).removeprefix(codecs.BOM_UTF8), nl=False)
    else:
        click.echo(f"Wrote {len(frame)} predictions to {chosen['out']}", err=True)


COMMANDS = [init, predict, key, create, admit, node, claim, leave]
