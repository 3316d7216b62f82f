"""Writing one of a federation's models to a file."""

from pathlib import Path

from node import views
from node.chain.ledger import Ledger
from node.chain.records import ModelRecord
from node.errors import ConfigError
from node.export.model_file import model_bytes
from node.learning.model.schema import Tensors, byte_size, digest, unpack
from node.storage.blob_store import BlobStore
from node.storage.charter import Charter
from node.storage.home import Home
from p2p.errors import BlockMissingError
from p2p.files import write_atomic
from p2p.store import BlockStore


async def export_model(
    ledger: Ledger, home: Home, store: BlockStore, out: Path, number: int | None, task: Path | None
) -> views.Provenance:
    if number is not None and not 0 <= number < len(ledger.models):
        raise ConfigError(
            f"there is no model of round {number}; the last is of {len(ledger.settled)}"
        )
    if out.exists() and out.suffix != ".safetensors":
        raise ConfigError(f"{out} already exists and is kept; name a .safetensors file as --out")
    record = ledger.model if number is None else ledger.models[number]
    data = await model_file(ledger, home, store, record, task)
    try:
        write_atomic(out, data)
    except OSError as error:
        raise ConfigError(f"cannot write {out}: {error.strerror}") from None
    return views.provenance_of(ledger, record)


async def model_file(
    ledger: Ledger, home: Home, store: BlockStore, record: ModelRecord, task: Path | None = None
) -> bytes:
    if (key := home.key()) is None:
        raise ConfigError("models are encrypted; give the --key that the invite is for")
    blobs = BlobStore(store.get(ledger.charter), key, store)
    try:
        model = await blobs.read_model(record)
    except BlockMissingError as error:
        raise BlockMissingError(
            f"the model of round {record.round} is not at hand ({error}); "
            "use the --dir of a member's node, or --ipfs"
        ) from None
    metadata = {"federation": ledger.address, "round": str(record.round), "cid": str(record.cid)}
    tensors = {**model.tensors, **_frozen(blobs.charter, home, task)}
    return model_bytes(blobs.charter, tensors, metadata)


def _frozen(charter: Charter, home: Home, task: Path | None) -> Tensors:
    specs = charter.model.frozen
    if task is not None:
        return charter.rebuild(task).read(specs)
    data = home.frozen_path.read_bytes() if home.frozen_path.exists() else b""
    if len(data) == byte_size(specs):
        tensors = unpack(specs, data)
        if digest(specs, tensors).hex() == charter.frozen_digest:
            return tensors
    raise ConfigError("the model's frozen weights are not stored here; give its folder as --task")
