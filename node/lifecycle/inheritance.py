"""What a federation takes over from an earlier one: its last model, and a link back to it."""

from typing import TYPE_CHECKING, NamedTuple, Self

from node.chain.ledger import Ledger
from node.chain.proposals import Predecessor
from node.errors import TaskError
from node.learning.model.schema import Tensors
from node.storage.blob_store import BlobStore
from node.storage.charter import Charter
from p2p.store import BlockStore

if TYPE_CHECKING:
    from node.learning.model.network import Network


class Inheritance(NamedTuple):
    link: Predecessor
    charter: Charter
    tensors: Tensors

    @classmethod
    async def read(cls, ledger: Ledger, store: BlockStore, key: bytes) -> Self:
        blobs, record = BlobStore(store.get(ledger.charter), key, store), ledger.model
        place = (ledger.chain_id, ledger.address, ledger.created.block)
        link = Predecessor(*place, record.round, record.cid.digest)
        return cls(link, blobs.charter, (await blobs.read_model(record)).tensors)

    @property
    def seed(self) -> int:
        return self.charter.seed

    def write_to(self, network: Network) -> None:
        """It must have been built under that seed."""
        if differing := {*network.schema.tensors} ^ {*self.charter.model.tensors}:
            name = min(spec.name for spec in differing)
            raise TaskError(f"--from needs the same model, but this task's differs in {name}")
        if network.frozen_digest().hex() != self.charter.frozen_digest:
            raise TaskError("--from needs the same model, but this task's frozen weights differ")
        network.write(self.tensors)
