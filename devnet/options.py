"""What a user asks of a devnet."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from devnet.misbehave import NEED_OPEN_UPDATES, Behaviour, assign
from devnet.partition import Partition
from node.config.choices import split
from node.config.settings import Settings, load_settings
from node.errors import ConfigError
from node.identity.keys import Key
from node.learning.tasks.loader import find_task, is_built_in
from p2p.files import write_atomic

SAVED = "devnet.json"
DEFAULT_PEERS = 8
PERSONAL_METHODS = {"fedrep", "fedbn", "ditto", "ifca"}


@dataclass(frozen=True)
class Options:
    folder: Path
    task: str = "digits"
    data: Sequence[Path] = ()
    peers: int | None = None
    partition: str | None = None
    misbehave: str = ""
    overrides: Mapping[str, object] = field(default_factory=dict)
    seed: int = 0
    rpc: str | None = None
    ipfs: str | None = None
    workers: int | None = None
    ray: str | None = None
    device: str | None = None
    mixed_precision: bool = False
    speeds: float | None = None
    availability: float = 1.0
    model_seed: int | None = None
    """Where it is a predecessor's, and not `seed`."""

    def save(self) -> None:
        """With absolute paths, so that the run can be resumed from anywhere."""
        task = self.task if is_built_in(self.task) else str(find_task(self.task))
        own = replace(self, task=task, data=[path.resolve() for path in self.data])
        saved = {"version": 1, **TypeAdapter(Options).dump_python(own, mode="json")}
        write_atomic(self.folder / SAVED, json.dumps(saved, indent=2).encode())

    @classmethod
    def of_run(cls, folder: Path) -> Options:
        try:
            saved = TypeAdapter(Options).validate_json((folder / SAVED).read_bytes())
        except OSError, ValidationError:
            raise ConfigError(
                f"{folder} is no devnet of this release with a settled round, so it cannot be "
                "resumed; a new one can start --from it"
            ) from None
        if saved.ray:
            raise ConfigError("a run on Ray cannot be resumed; a new one can start --from it")
        return replace(saved, folder=folder)

    @property
    def peer_count(self) -> int:
        return len(self.data) if len(self.data) > 1 else self.peers or DEFAULT_PEERS

    @property
    def behaviours(self) -> list[Behaviour]:
        return assign(self.misbehave, self.peer_count)

    def checked_settings(self) -> Settings:
        """Also refuses every wrong option that can be seen without loading the task."""
        if len(self.data) > 1 and (self.partition or self.peers not in (None, len(self.data))):
            raise ConfigError(
                f"{len(self.data)} --data make {len(self.data)} peers, each with its own file; "
                "drop --peers and --partition, or give one --data to split"
            )
        Partition.parse(self.partition or "iid")
        if self.speeds is not None and not 1 <= self.speeds <= 1e6:
            raise ConfigError("--speeds is the fastest peer's speed over the slowest's: 1 to 1e6")
        if not 0 <= self.availability <= 1:
            raise ConfigError("--availability is the lowest share of rounds attended: 0 to 1")
        everyone = {"min_members": sum(one.name != "late" for one in self.behaviours)}
        secure = all(one.name not in NEED_OPEN_UPDATES for one in self.behaviours)
        settings = load_settings(find_task(self.task), {**self.overrides, **everyone}, secure)
        if settings.open_membership and any(one.name == "late" for one in self.behaviours):
            raise ConfigError("--misbehave late needs open_membership = false")
        if self.ray and {split(method)[0] for method in settings.methods} & PERSONAL_METHODS:
            raise ConfigError("personal models would be lost with Ray's workers; drop --ray")
        return settings

    def secret(self, purpose: str) -> bytes:
        return hashlib.sha512(f"fedledger devnet {self.seed} {purpose}".encode()).digest()

    def key(self, name: str) -> Key:
        return Key(self.secret(name)[:32], devnet=True)
