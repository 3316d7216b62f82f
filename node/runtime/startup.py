"""A node's options, and what they become: its socket, its folder and its learner."""

import ssl
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

import filelock
from yarl import URL

from node.errors import ConfigError
from node.identity.keys import Key
from node.learning.data.samples import LocalData, Samples, load_shared
from node.learning.training.learner import Learner, check_choices
from node.lifecycle.invite import Invite
from node.round.peer import Endpoint
from node.storage.blob_store import BlobStore
from node.storage.home import Home
from node.system.ports import listen, url_of
from p2p.mesh import overlay_url


@dataclass(frozen=True, kw_only=True)
class NodeConfig:
    """The options of `fedledger node`."""

    invite: str | Path
    task: str | Path
    dir: str | Path
    data: str | Path | None = None
    holdout: str | Path | None = None
    rpc: str | None = None
    ipfs: str | None = None
    confirmations: int | None = None
    listen: str | None = None
    url: str | None = None
    tls_cert: str | Path | None = None
    tls_key: str | Path | None = None
    port: int | None = None
    device: str = "cpu"
    mixed_precision: bool = False
    rejoin: bool = False
    stay: float = 600
    name: str | None = None


def open_endpoint(config: NodeConfig, stack: AsyncExitStack) -> Endpoint:
    if config.listen is None:
        if config.url or config.tls_cert:
            raise ConfigError("--url and --tls-cert need --listen HOST:PORT")
        return Endpoint()
    try:
        address = URL(f"//{config.listen}")
        host, port = address.host, address.port
        if not host or port is None:
            raise ValueError(config.listen)
    except ValueError:
        raise ConfigError("--listen takes HOST:PORT, like 0.0.0.0:7000") from None
    if host in ("0.0.0.0", "::") and not config.url:
        raise ConfigError(f"with --listen {config.listen}, give the address to dial as --url")
    tls = None
    if config.tls_cert:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            tls.load_cert_chain(config.tls_cert, config.tls_key)
        except OSError as error:
            raise ConfigError(f"cannot use --tls-cert and --tls-key: {error}") from None
    listener = stack.enter_context(listen(host, port, "--listen"))
    url = config.url or url_of(listener, "wss" if tls else "ws")
    overlay_url(url)
    return Endpoint(url, listener, tls)


def move_in(config: NodeConfig, invite: Invite, key: Key, stack: AsyncExitStack) -> Home:
    invite.check_recipient(key)
    if invite.is_offer:
        raise ConfigError(
            "that file only offers the federation's models; ask the owner for an invite"
        )
    home, invited = Home(Path(config.dir)), invite.locator
    if not home.exists:
        if not (home.folder / "blocks").is_dir():  # As a node killed right here leaves it.
            Home.create(home.folder)
        home.save_locator(invited)
    if (home.locator().chain_id, home.locator().address) != (invited.chain_id, invited.address):
        raise ConfigError(f"{home.folder} holds another federation; name a new --dir")
    try:
        stack.enter_context(filelock.FileLock(home.folder / "node.lock", timeout=0))
    except filelock.Timeout:
        raise ConfigError(f"another node is running in {home.folder}") from None
    return home


def load_learner(config: NodeConfig, folder: Path, blobs: BlobStore) -> Learner:
    network, settings = blobs.charter.rebuild(folder, config.device), blobs.charter.settings
    check_choices(network, settings)  # A member does not take the owner's word for its privacy.
    path = None if config.data is None else Path(config.data)
    samples, shared = Samples.load(network.task, "load_data", path), load_shared(network.task, path)
    if config.holdout is None:
        local_data = LocalData.of(samples, shared, settings)
    else:
        local_data = LocalData(
            samples, Samples.load(network.task, "load_data", Path(config.holdout)), shared
        )
    learner = Learner(network, settings, local_data, config.mixed_precision)
    if settings.epsilon:
        learner.check_privacy()
    return learner
