"""Writing one of a federation's models to a file, or its adapter to a folder."""

from pathlib import Path
from typing import TYPE_CHECKING

from node import views
from node.chain.ledger import Ledger
from node.chain.records import ModelRecord
from node.errors import ConfigError
from node.export.adapter import CONFIG, WEIGHTS, Adapter
from node.export.model_file import model_bytes
from node.export.xgboost import xgboost_bytes
from node.learning.model.schema import Tensors, byte_size, digest, pack, unpack
from node.learning.trees.ensemble import Ensemble
from node.storage.blob_store import BlobStore
from node.storage.home import Home
from p2p.errors import BlockMissingError
from p2p.files import write_atomic
from p2p.store import BlockStore

if TYPE_CHECKING:
    from node.learning.model.network import Network

FORMATS = ("safetensors", "peft", "xgboost")


def keep_for_export(home: Home, network: Network) -> None:
    """What an export needs besides the blobs: frozen weights, and an adapter's description."""
    if (frozen := network.schema.frozen) and not home.frozen_path.exists():
        write_atomic(home.frozen_path, pack(frozen, network.read(frozen)))
    if adapter := Adapter.of(network):
        write_atomic(home.adapter_path, adapter.model_dump_json(indent=2).encode())


class Exporter:
    def __init__(
        self,
        ledger: Ledger,
        home: Home,
        store: BlockStore,
        task: Path | None = None,
        is_buyer: bool = False,
    ) -> None:
        """`task` is built to supply what `keep_for_export` did not."""
        self.bought: Tensors | None = None
        if (key := home.key()) is None and not is_buyer:
            raise ConfigError("models are encrypted; give the --key that the invite is for")
        self._ledger, self._home = ledger, home
        self._blobs = BlobStore(store.get(ledger.charter), key, store)
        self._network = None if task is None else self._blobs.charter.rebuild(task)

    def check(self, out: Path, format: str) -> None:
        """That such a file can be written there. An adapter's folder is checked later."""
        if format not in FORMATS:
            raise ConfigError(f"unknown format {format!r}; choose from {', '.join(FORMATS)}")
        if format == "peft":
            return
        if format == "xgboost" and not self._blobs.charter.settings.trees:
            raise ConfigError("--format xgboost needs a federation of trees, from `init --trees`")
        if format == "xgboost" and out.suffix != ".json":
            raise ConfigError(f"XGBoost tells the format by the name; end {out} in .json")
        if out.exists() and (format, out.suffix) != ("safetensors", ".safetensors"):
            wanted = "new" if format == "xgboost" else ".safetensors"
            raise ConfigError(f"{out} already exists and is kept; name a {wanted} file as --out")

    async def export(self, out: Path, number: int | None, format: str) -> views.Provenance:
        ledger = self._ledger
        self.check(out, format)
        if number is not None and not 0 <= number < len(ledger.models):
            last = len(ledger.settled)
            raise ConfigError(f"there is no model of round {number}; the last is of {last}")
        record = ledger.model if number is None else ledger.models[number]
        try:
            if format == "peft":
                await self._write_adapter(record, out)
            elif format == "xgboost":
                ensemble = Ensemble.read(await self._exchanged(record))
                write_atomic(out, xgboost_bytes(ensemble, self._metadata(record)))
            else:
                write_atomic(out, await self.model_file(record))
        except OSError as error:
            raise ConfigError(f"cannot write {out}: {error.strerror}") from None
        return views.provenance_of(ledger, record)

    async def model_file(self, record: ModelRecord) -> bytes:
        tensors = {**await self._exchanged(record), **self.frozen()}
        return model_bytes(self._blobs.charter, tensors, self._metadata(record))

    def _metadata(self, record: ModelRecord) -> dict[str, str]:
        return {
            "federation": self._ledger.address,
            "round": str(record.round),
            "cid": str(record.cid),
        }

    async def _write_adapter(self, record: ModelRecord, out: Path) -> None:
        if out.exists() and not (
            out.is_dir() and {p.name for p in out.iterdir()} <= {CONFIG, WEIGHTS}
        ):
            raise ConfigError(f"{out} already exists and is kept; name a new folder as --out")
        path = self._home.adapter_path
        stored = Adapter.model_validate_json(path.read_bytes()) if path.exists() else None
        if (adapter := Adapter.of(self._network) if self._network else stored) is None:
            raise ConfigError(
                "--format peft needs a task whose model is a PeftModel with an adapter such as "
                "LoRA; if this is one, give its folder as --task"
            )
        first = await self._exchanged(self._ledger.models[0])
        tensors = {**await self._exchanged(record), **self.frozen()}
        adapter.write(out, self._blobs.schema, tensors, first)

    async def _exchanged(self, record: ModelRecord) -> Tensors:
        try:
            return self.bought or (await self._blobs.read_model(record)).tensors
        except BlockMissingError as error:
            raise BlockMissingError(
                f"the model of round {record.round} is not at hand ({error}); "
                "ask a member that listens to start its node, or use a member's --dir or --ipfs"
            ) from None

    def frozen(self) -> Tensors:
        specs, path = self._blobs.schema.frozen, self._home.frozen_path
        if self._network is not None:
            return self._network.read(specs)
        data = path.read_bytes() if path.exists() else b""
        if len(data) == byte_size(specs):
            tensors = unpack(specs, data)
            if digest(specs, tensors).hex() == self._blobs.charter.frozen_digest:
                return tensors
        raise ConfigError(
            "the model's frozen weights are not stored here; give its folder as --task"
        )
