"""The owner's part: writing the charter and deploying the federation."""

import secrets
from dataclasses import dataclass
from typing import Self

from node.chain.amounts import in_tokens
from node.chain.artifacts import FEDERATION, TOKEN
from node.chain.contract import Contract
from node.chain.locator import Locator
from node.chain.proposals import Predecessor
from node.chain.sender import Sender
from node.config.settings import MAX_MEMBERS, Settings
from node.errors import ChainError, TaskError
from node.export.model import keep_for_export
from node.identity.keys import Key
from node.learning.aggregation.aggregate import first_model
from node.learning.model.network import Network
from node.learning.tasks.loader import task_files
from node.learning.training.learner import check_choices
from node.learning.trees.ensemble import Ensemble
from node.lifecycle.inheritance import Inheritance
from node.secure.sharing import public_key
from node.storage.blob_store import BlobStore
from node.storage.charter import Charter, contract_rules, key_digest
from node.storage.home import Home
from p2p.cid import MAX_BLOCK_BYTES, Cid
from p2p.files import write_atomic
from p2p.manifest import KEY_BYTES
from p2p.store import BlockStore

OWN_TOKEN_DECIMALS = 18


@dataclass(frozen=True)
class Draft:
    """A federation that is stored in its home but not yet on a chain."""

    blobs: BlobStore
    model: Cid
    digest: bytes
    predecessor: Predecessor | None

    @classmethod
    def prepare(
        cls,
        home: Home,
        store: BlockStore,
        network: Network,
        settings: Settings,
        owner: Key,
        key: bytes | None = None,
        inheritance: Inheritance | None = None,
    ) -> Self:
        schema, key = network.schema, key or secrets.token_bytes(KEY_BYTES)
        check_choices(network, settings)
        if inheritance:
            inheritance.write_to(network)
        write_atomic(home.rotation_path, own := owner.derive("rotations", key_digest(key)))
        tensors = network.read(schema.exchanged)
        charter = Charter(
            files=task_files(network.task.folder),
            seed=network.seed,
            model=schema,
            frozen_digest=network.frozen_digest().hex(),
            key_digest=key_digest(key),
            settings=settings,
            owner_key=public_key(own).hex(),
            inherited_trees=Ensemble.read(tensors).steps if settings.trees else 0,
        ).encode()
        if len(charter) > MAX_BLOCK_BYTES:
            raise TaskError("the task's files and tensors are too many to list in one block")
        Charter.decode(charter).check_rounds(settings.rounds)
        home.save_key(key)
        keep_for_export(home, network)
        blobs = BlobStore(charter, key, store)
        home.keep_task(network.task.folder, blobs.charter.files)
        store.put(blobs.charter_cid, charter)
        store.pin(blobs.charter_cid)
        first = first_model(schema, tensors, bool(blobs.charter.adaptive))
        record = blobs.seal_model(None, first)
        return cls(blobs, record.cid, record.digest, inheritance.link if inheritance else None)

    async def deploy(self, owner: Sender, token_address: str | None) -> Locator:
        """Deploy the federation, as yet unfunded, and a token unless one is named."""
        settings, client = self.blobs.charter.settings, owner.client
        token = Contract(client, TOKEN, token_address) if token_address else None
        decimals = await token.read("decimals") if token else OWN_TOKEN_DECIMALS
        rules = contract_rules(settings, decimals)
        budget = rules["rounds"] * rules["roundReward"]
        if token is None:
            supply = budget + MAX_MEMBERS * rules["stake"]
            token, _ = await Contract.deploy(owner, TOKEN, supply)
        elif (held := await token.read("balanceOf", owner.address)) < budget:
            raise ChainError(
                f"{owner.address} holds {in_tokens(held, decimals)} of {token.address}, but "
                f"{settings.rounds} rounds need a budget of {in_tokens(budget, decimals)}"
            )
        pinned = (self.blobs.charter_cid.digest, self.model.digest, self.digest)
        federation, block = await Contract.deploy(
            owner,
            FEDERATION,
            token.address,
            *pinned,
            tuple(rules.values()),
        )
        if self.predecessor:
            await federation.write(owner, "succeed", self.predecessor)
        return Locator(chain_id=client.chain_id, address=federation.address, block=block)
