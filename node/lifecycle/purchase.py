"""An outsider buys a model. Its key comes through the chain, and its blocks from members."""

from contextlib import suppress

from node.chain.indexer import Indexer
from node.chain.membership import allow
from node.chain.sales import Sale
from node.chain.sender import Sender
from node.errors import ChainError, ConfigError
from node.identity.keys import Key, OverlayIdentity, share_secret
from node.learning.model.schema import Tensors
from node.secure.sealed_key import opened_by
from node.secure.sharing import is_usable, public_key
from node.storage.blob_store import BlobStore
from node.system.concurrency import at_most, race
from p2p.errors import BlockMissingError, MalformedError
from p2p.guest import Guest

PATIENCE_SECONDS = 60


async def pay(indexer: Indexer, key: Key, again: bool) -> Sale:
    """Unless `again`, an earlier purchase is taken up, so that a retry never pays twice."""
    ledger, sender = indexer.ledger, Sender(indexer.client, key)

    def own() -> list[Sale]:
        return [s for s in indexer.ledger.sales if s.buyer == key.address and not s.is_cancelled]

    if not (price := ledger.rules["modelPrice"]) or not ledger.model.round:
        cause = "has no trained model yet" if price else "does not sell its models"
        raise ConfigError(f"the federation {cause}")
    if not await indexer.is_genuine():
        raise ChainError(f"{ledger.address} is not fedledger's contract; do not pay it")
    if again or not own():
        await allow(indexer.token, sender, ledger.address, price)
        public = public_key(share_secret(key, ledger.address))
        await indexer.catch_up(
            await indexer.contract.write(sender, "buy", ledger.model.cid.digest, public)
        )
    return own()[-1]


async def collect(indexer: Indexer, key: Key, sale: Sale, blobs: BlobStore) -> Tensors:
    """If nobody delivers in time, it takes the price back and raises."""
    delivered = indexer.until(lambda: sale.deliveries)
    await race(indexer.run(), delivered, indexer.until_time(sale.expires + 2))
    if not sale.deliveries:
        await indexer.contract.write(Sender(indexer.client, key), "cancel", sale.number)
        raise ChainError("no member delivered the key in time; the price has been returned")
    ledger, tried = indexer.ledger, 0
    secret = share_secret(key, ledger.address)
    urls = {one.address: one.url for one in ledger.members if one.staked}
    async with Guest.visiting(OverlayIdentity(key, ledger.overlay_name), urls) as guest:
        fetch = None if blobs.store.is_remote else guest.fetch_into(blobs.store)
        while tried < len(sale.deliveries):
            sealed, tried = sale.deliveries[tried], tried + 1
            try:
                with suppress(MalformedError):
                    if is_usable(sealed[:32]):
                        return await blobs.read_sold(sale.model, opened_by(secret, sealed), fetch)
            except BlockMissingError as error:
                raise BlockMissingError(
                    f"the model is paid for, but not at hand ({error}); run this again, at no "
                    "cost, when a member that listens is running, or with --ipfs"
                ) from None
            corrected = indexer.until(lambda: tried < len(sale.deliveries))  # noqa: B023
            await at_most(PATIENCE_SECONDS, race(indexer.run(), corrected))
    raise ChainError(
        "a member delivered a false key; run this again, at no cost, once an honest member's node "
        "has run"
    )
