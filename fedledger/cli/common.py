"""Options and error handling that the commands share."""

import os
import signal
import sys
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from fedledger.errors import FedledgerError

if TYPE_CHECKING:
    from fedledger.federation import Federation
    from node.identity.keys import Key


PATH = click.Path(path_type=Path)
PORT = click.IntRange(0, 65535)
DEFAULT_PORT = 8000
PASSPHRASE_VARIABLE = "FEDLEDGER_PASSPHRASE"


class Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (FedledgerError, OSError) as error:
            failure = click.ClickException(str(error))
            # For an audit, 1 means a discrepancy and nothing else.
            failure.exit_code = 2 if ctx.invoked_subcommand == "audit" else 1  # type: ignore[misc]
            raise failure from None
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(130)


def options[F: Callable[..., Any]](*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
set_option = click.option(
    "--set", "pairs", multiple=True, metavar="KEY=VALUE", help="Override a key of fedledger.toml."
)
rpc_option = click.option("--rpc", metavar="URL", help="The chain's JSON-RPC endpoint.")
ipfs_option = click.option("--ipfs", metavar="URL", help="Keep blobs in the Kubo at this API.")
key_option = click.option("--key", type=PATH, required=True, help="Your keystore file.")
precision_option = click.option(
    "--mixed-precision", is_flag=True, help="Train under bfloat16 autocast."
)
from_options = options(
    click.option(
        "--from", "start_from", type=PATH, help="Start from the model of this folder or archive."
    ),
    click.option("--federation-key", type=PATH, help="For an archive: its federation.key file."),
)
place_options = options(
    click.option("--dir", type=PATH, help="The folder of a devnet, an owner or a node."),
    click.option("--invite", type=PATH, help="Instead of --dir: an invite to a live federation."),
    rpc_option,
)
reader_options = options(
    place_options,
    ipfs_option,
    click.option("--key", type=PATH, help="The keystore that opens the invite."),
)


def open_federation(
    dir: Path | None,
    invite: Path | None,
    rpc: str | None,
    ipfs: str | None = None,
    key: Path | None = None,
) -> Federation:
    from fedledger.federation import Federation

    if dir is not None and invite is None:
        return Federation.open(dir, rpc=rpc, ipfs=ipfs)
    if invite is not None and dir is None:
        return Federation.from_invite(invite, load_key(key) if key else None, rpc=rpc, ipfs=ipfs)
    raise click.UsageError("give either --dir or --invite")


def passphrase(path: Path, new: bool = False) -> str:
    if (given := os.environ.get(PASSPHRASE_VARIABLE)) is not None:
        return given
    if not sys.stdin.isatty():
        raise FedledgerError(f"{path} needs a passphrase; set {PASSPHRASE_VARIABLE}")
    return str(
        click.prompt(f"Passphrase for {path}", hide_input=True, confirmation_prompt=new, err=True)
    )


def load_key(path: Path) -> Key:
    from node.identity.keys import Key

    return Key.load(path, lambda: passphrase(path))


def parse_overrides(pairs: Sequence[str], rounds: int | None = None) -> dict[str, object]:
    """Values are TOML, or else bare text."""
    overrides: dict[str, object] = {}
    for pair in pairs:
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise click.UsageError(f"--set takes KEY=VALUE, not {pair!r}")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        overrides[key.replace("-", "_")] = value
    return overrides if rounds is None else overrides | {"rounds": rounds}


@contextmanager
def reserved_stdout() -> Iterator[TextIO]:
    """Whatever a task prints goes to stderr, so that stdout carries only the result."""
    sys.stdout.flush()
    with open(os.dup(1), "w", encoding=sys.stdout.encoding, errors="replace") as real:
        os.dup2(2, 1)
        try:
            yield real
        finally:
            sys.stdout.flush()
            os.dup2(real.fileno(), 1)
