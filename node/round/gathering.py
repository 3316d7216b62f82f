"""Brings into one folder all that an audit or an archive needs, wherever it is."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress

from node.chain.ledger import Ledger
from node.chain.records import Phase
from node.identity.keys import OverlayIdentity, reader_key
from node.storage.blob_store import evidence_of
from node.storage.home import Home
from node.storage.keyring import KeyMissingError, Keyring
from p2p.cid import Cid
from p2p.errors import BlockAlteredError, BlockMissingError, MalformedError
from p2p.guest import Guest
from p2p.manifest import Manifest
from p2p.store import DiskStore

PARALLEL_BLOCKS = 16

type Pull = Callable[[Cid], Awaitable[bytes | None]]


def copied_mark(ledger: Ledger) -> Cid:
    """No block has this CID. Whoever announces it or asks for it has all evidence."""
    return Cid.of(b"fedledger copied " + bytes(ledger.model.cid))


async def gather(ledger: Ledger, store: DiskStore, pull: Pull) -> int:
    """Returns how many blocks are known to be still missing."""
    slots, missing = asyncio.Semaphore(PARALLEL_BLOCKS), set[Cid]()

    async def get(cid: Cid) -> None:
        async with slots:
            if not store.path(cid).exists():
                block = await pull(cid)
                missing.add(cid) if block is None else store.put(cid, block)

    async def get_blobs(roots: Iterable[Cid]) -> list[Manifest]:
        await asyncio.gather(*map(get, roots := list(roots)))
        manifests = []
        for root in roots:
            with suppress(BlockMissingError, BlockAlteredError, MalformedError):
                manifests.append(Manifest.decode(store.get(root)))
        await asyncio.gather(*(get(shard) for one in manifests for shard in one.shards))
        return manifests

    roots = [
        root
        for round_ in ledger.settled
        for author, root in round_.blobs.items()
        if round_.findings.get(author) is not None
    ]
    for model in await get_blobs(record.cid for record in reversed(ledger.models)):
        with suppress(MalformedError):
            roots += evidence_of(model)
    await get_blobs(roots)
    return len(missing)


async def gather_as_guest(
    ledger: Ledger, home: Home, others: Sequence[DiskStore] = (), keeps: bool = True
) -> int:
    """From other folders and, with the federation's key, from running members. If this is the
    owner's and `keeps` what it gets, they are told so after the end, and need not stay."""
    key = None
    with suppress(KeyMissingError):
        if (stored := home.updated_key(ledger)) and not home.chain_path.exists():  # Not a devnet's.
            key = Keyring(stored).key(ledger.amendable.rotations)
    is_owners = keeps and not home.journal_path.exists()
    identity = OverlayIdentity(reader_key(key or b""), ledger.overlay_name)
    urls = {one.address: one.url for one in ledger.members if key and one.staked}
    async with Guest.visiting(identity, urls) as guest:

        async def pull(cid: Cid) -> bytes | None:
            for other in others:
                with suppress(BlockMissingError, BlockAlteredError):
                    return other.get(cid)
            return await guest.get(cid)

        missing = await gather(ledger, home.blocks, pull)
        if is_owners and not missing and ledger.phase is Phase.ENDED:
            await guest.get(copied_mark(ledger))
        return missing
