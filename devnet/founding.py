"""Brings a devnet's federation onto its chain, or gets one that is there going again."""

from collections.abc import Sequence
from itertools import batched

from eth_typing import ChecksumAddress
from web3.types import TxParams, Wei

from devnet.options import Options
from devnet.peer_specs import PeerSpec
from node.chain.client import Client
from node.chain.indexer import Indexer
from node.chain.limits import MAX_TRANSACTION_GAS
from node.chain.membership import Membership
from node.chain.proposals import Amendment, Change
from node.chain.records import Phase
from node.chain.sender import Sender
from node.errors import ConfigError
from node.identity.keys import share_secret
from node.lifecycle import amendments
from node.lifecycle.accounts import fund_budget, top_up
from node.lifecycle.founding import Draft
from node.secure.sharing import public_key
from node.storage.home import Home
from node.system.concurrency import race

GAS_MONEY = Wei(5 * 10**18)
BATCH = 100
"""Admissions that fit into one transaction."""


async def found(
    options: Options, peers: Sequence[PeerSpec], home: Home, client: Client, draft: Draft
) -> Indexer:
    key = options.key("owner")
    if options.rpc:
        await _give_gas(client, [key.address, *(spec.key.address for spec in peers)])
    owner = Sender(client, key)
    indexer = await Indexer.start(client, await draft.deploy(owner, None))
    await fund_budget(indexer, owner)
    federation, token, stake = indexer.contract, indexer.token, indexer.ledger.rules["stake"]
    key.save(home.folder / "keys" / "owner.json", "")
    for spec in peers:
        spec.key.save(home.folder / "keys" / f"{spec.name}.json", "")
    for batch in batched(peers, BATCH, strict=False):
        admissions = [federation.encode("admit", s.key.address, s.weight, s.name) for s in batch]
        transfers = [token.encode("transfer", spec.key.address, stake) for spec in batch]
        await token.write(owner, "multicall", transfers, gas=MAX_TRANSACTION_GAS)
        if indexer.ledger.rules["isOpen"]:
            await race(indexer.run(), _enrol(batch, indexer))
        else:
            await federation.write(owner, "multicall", admissions, gas=MAX_TRANSACTION_GAS)
    home.save_locator(indexer.locator.amended(rpc=options.rpc, ipfs=options.ipfs))
    options.save()
    await indexer.sync()
    return indexer


async def extend(
    options: Options, peers: Sequence[PeerSpec], indexer: Indexer, rounds: int
) -> None:
    """To that many rounds in all, by the peers' vote."""
    ledger, owner = indexer.ledger, Sender(indexer.client, options.key("owner"))
    if (added := rounds - ledger.amendable.rounds) < 0:
        raise ConfigError(
            f"the run already has {ledger.rules['rounds']} rounds; --rounds is the total"
        )
    if added:
        amendment = Amendment(Change.ROUNDS, amount=added)
        proposal = await amendments.propose(indexer, owner, amendment, b"")
        await top_up(indexer, owner)
        for spec in peers:
            if ledger.by_address[spec.key.address].staked and not proposal.has_passed:
                await amendments.vote(indexer, spec.key, proposal.number, in_favour=True)
    if ledger.phase is Phase.ENDED:
        raise ConfigError(
            f"the run has ended; give --rounds above {ledger.rules['rounds']} to extend it"
        )


async def _enrol(peers: Sequence[PeerSpec], indexer: Indexer) -> None:
    """One after the other, so that their numbers are in order. Each gives its address later."""
    for spec in peers:
        public = public_key(share_secret(spec.key, indexer.ledger.address))
        await Membership(indexer, Sender(indexer.client, spec.key)).enrol(spec.name, "", public)


async def _give_gas(client: Client, accounts: list[ChecksumAddress]) -> None:
    unlocked = await client.eth.accounts if client.is_development else []
    if not unlocked:
        raise ConfigError(
            f"{client.name} (chain {client.chain_id}) is not a development chain on this "
            "machine with an unlocked account, such as anvil; the devnet's keys are public, so it "
            "uses no other"
        )
    for account in accounts:
        transfer: TxParams = {"from": unlocked[0], "to": account, "value": GAS_MONEY}
        last = await client.eth.send_transaction(transfer)
    await client.eth.wait_for_transaction_receipt(last)
