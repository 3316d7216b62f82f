"""The owner's part: writing the charter and deploying the federation."""

import secrets
from dataclasses import dataclass
from typing import Self

from node.chain.abi import federation_abi, token_abi
from node.chain.contract import Contract
from node.chain.sender import Sender
from node.charter import Charter, contract_rules, key_digest, version_for
from node.errors import ChainError, TaskError
from node.home import Home, Locator
from node.learning.aggregate import first_model
from node.learning.learner import check_choices
from node.learning.network import Network
from node.learning.task import task_files
from node.settings import MAX_MEMBERS, Settings
from node.vault import Vault
from p2p.cid import MAX_BLOCK_BYTES, Cid
from p2p.manifest import KEY_BYTES
from p2p.store import BlockStore

OWN_TOKEN_DECIMALS = 18


@dataclass(frozen=True)
class Draft:
    """A federation that is stored in its home but not yet on a chain."""

    vault: Vault
    model: Cid
    digest: bytes

    @classmethod
    def prepare(
        cls,
        home: Home,
        store: BlockStore,
        network: Network,
        settings: Settings,
        key: bytes | None = None,
    ) -> Self:
        schema, key = network.schema, key or secrets.token_bytes(KEY_BYTES)
        check_choices(network, settings)
        charter = Charter(
            version=version_for(settings),
            files=task_files(network.task.folder),
            seed=network.seed,
            model=schema,
            frozen_digest=network.frozen_digest().hex(),
            key_digest=key_digest(key),
            settings=settings,
        ).encode()
        if len(charter) > MAX_BLOCK_BYTES:
            raise TaskError("the task's files and tensors are too many to list in one block")
        home.save_key(key)
        network.save_frozen(home.frozen_path)
        vault = Vault(charter, key, store)
        home.keep_task(network.task.folder, vault.charter.files)
        store.put(vault.charter_cid, charter)
        store.pin(vault.charter_cid)
        first = first_model(schema, network.read(schema.travelling), bool(vault.charter.adaptive))
        record = vault.seal_model(0, None, first)
        return cls(vault, record.cid, record.digest)

    async def deploy(self, owner: Sender, token_address: str | None) -> Locator:
        """Deploy the federation, as yet unfunded, and a token unless one is named."""
        settings, rpc = self.vault.charter.settings, owner.rpc
        token = Contract(rpc, token_abi(), token_address) if token_address else None
        rules = contract_rules(
            settings, await token.read("decimals") if token else OWN_TOKEN_DECIMALS
        )
        budget = rules["rounds"] * rules["roundReward"]
        if token is None:
            supply = budget + MAX_MEMBERS * rules["stake"]
            token, _ = await Contract.deploy(owner, token_abi(), supply)
        elif (held := await token.read("balanceOf", owner.address)) < budget:
            raise ChainError(
                f"{owner.address} holds {held} units of token {token.address}, but "
                f"{settings.rounds} rounds need a budget of {budget}"
            )
        pinned = (self.vault.charter_cid.digest, self.model.digest, self.digest)
        federation, block = await Contract.deploy(
            owner,
            federation_abi(),
            token.address,
            *pinned,
            tuple(rules.values()),
            settings.pay == "weight",
            settings.trainers,
            settings.steered,
        )
        return Locator(chain_id=rpc.chain_id, address=federation.address, block=block)
