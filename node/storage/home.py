"""The folder in which a devnet, an owner or a member keeps one federation."""

import secrets
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from node.chain.ledger import Ledger
from node.chain.locator import Locator
from node.errors import ConfigError
from node.storage.keyring import Keyring
from p2p.files import atomically, write_atomic
from p2p.store import BlockStore, DiskStore


@dataclass(frozen=True)
class Home:
    folder: Path
    _was_there: bool = True

    @classmethod
    def create(cls, folder: Path) -> Self:
        was_there = folder.exists()
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if any(folder.iterdir()):
                raise FileExistsError
            (folder / "blocks").mkdir()  # Of two that race for the folder, only one gets here.
        except FileExistsError:
            raise ConfigError(f"{folder} already exists and is kept; name a new --dir") from None
        except OSError as error:
            raise ConfigError(f"cannot create {folder}: {error.strerror}") from None
        return cls(folder, was_there)

    def discard(self) -> None:
        """Undo `create`, so that the same command works once its fault is mended."""
        for path in self.folder.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        if not self._was_there:
            self.folder.rmdir()

    @property
    def exists(self) -> bool:
        return self._locator_path.exists()

    @property
    def chain_path(self) -> Path:
        return self.folder / "chain.sqlite"

    @property
    def blocks(self) -> DiskStore:
        return DiskStore(self.folder / "blocks")

    @property
    def journal_path(self) -> Path:
        return self.folder / "journal"

    @property
    def rotation_path(self) -> Path:
        return self.folder / "rotation.key"

    @property
    def frozen_path(self) -> Path:
        return self.folder / "frozen.bin"

    @property
    def adapter_path(self) -> Path:
        return self.folder / "adapter.json"

    @property
    def task_path(self) -> Path:
        return self.folder / "task"

    @property
    def observations_path(self) -> Path:
        return self.folder / "observations.json"

    @property
    def token_path(self) -> Path:
        return self.folder / "api.token"

    def keep_task(self, folder: Path, names: Iterable[str]) -> None:
        """A copy for archives. Nothing runs it."""
        for name in names:
            if not (copy := self.task_path / name).exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                with (folder / name).open("rb") as source, atomically(copy) as file:
                    shutil.copyfileobj(source, file)

    def api_token(self) -> str:
        path = self.token_path
        if not (token := path.read_text("utf-8-sig").strip() if path.exists() else ""):
            token = secrets.token_urlsafe()
            write_atomic(path, token.encode())
        return token

    def locator(self) -> Locator:
        try:
            return Locator.model_validate_json(self._locator_path.read_bytes())
        except OSError:
            raise ConfigError(
                f"{self.folder} holds no federation (cannot read its federation.json); --dir "
                "takes the folder of a `fedledger devnet`, `create` or `node`"
            ) from None
        except ValidationError:
            raise ConfigError(
                f"{self._locator_path} is damaged, or a newer fedledger wrote it"
            ) from None

    def save_locator(self, locator: Locator) -> None:
        write_atomic(self._locator_path, locator.model_dump_json(indent=2).encode())

    def key(self) -> bytes | None:
        path = self.folder / "federation.key"
        return path.read_bytes() if path.exists() else None

    def save_key(self, key: bytes) -> None:
        """Secrets of rotations that are already here are kept."""
        keyring = Keyring(stored := self.key() or key)
        keyring.merge(key)
        if bytes(keyring) != stored or self.key() is None:
            write_atomic(self.folder / "federation.key", bytes(keyring))

    def updated_key(self, ledger: Ledger) -> bytes | None:
        """The owner's folder can open rotations by itself."""
        if (key := self.key()) and self.rotation_path.exists():
            (keyring := Keyring(key)).open(ledger.proposals, self.rotation_path.read_bytes())
            self.save_key(bytes(keyring))
        return self.key()

    def store(self, ipfs: str | None, search_seconds: float = 0) -> BlockStore:
        if ipfs is None:
            return self.blocks
        from p2p.kubo import KuboStore

        return KuboStore(ipfs, search_seconds)

    @property
    def _locator_path(self) -> Path:
        return self.folder / "federation.json"
