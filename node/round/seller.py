"""Delivers a model's key to those who have paid for it."""

import logging

from node.chain.limits import sale_gas
from node.chain.membership import Membership
from node.chain.sales import Sale
from node.errors import ChainError
from node.round.deadlines import wait_in_line
from node.secure.sealed_key import sealed_to
from node.secure.sharing import is_usable
from node.storage.blob_store import BlobStore
from p2p.errors import BlockMissingError, MalformedError

log = logging.getLogger(__name__)


async def sell(membership: Membership, blobs: BlobStore) -> None:
    """Members take turns, so that usually only one pays for the transaction."""
    indexer, done = membership.indexer, 0
    while True:
        await indexer.until(lambda: done < len(indexer.ledger.sales))  # noqa: B023
        sale, done = indexer.ledger.sales[done], done + 1
        try:
            await _deliver(sale, membership, blobs)
        except (ChainError, BlockMissingError, MalformedError) as error:
            log.warning("could not deliver the key of sale %d: %s", sale.number, error)


async def _deliver(sale: Sale, membership: Membership, blobs: BlobStore) -> None:
    indexer = membership.indexer
    if not is_usable(sale.key):
        return
    sealed = sealed_to(sale.key, await blobs.model_key(sale.model))

    def is_due() -> bool:
        # A late delivery is public even if it fails because the buyer has taken its price back.
        is_late = indexer.now() > sale.expires - indexer.ledger.rules["submitSeconds"] / 4
        return not (sealed in sale.deliveries or sale.is_cancelled or (sale.is_held and is_late))

    if is_due() and membership.member.rewards:
        await wait_in_line(membership)
        if is_due():
            gas = sale_gas(len(indexer.ledger.members))
            await membership.act("deliver", sale.number, [sealed[:32], sealed[32:]], gas=gas)
            log.info("sold the model of round %d to %s", sale.model.round, sale.buyer)
