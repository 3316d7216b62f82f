"""Writes a federation's evidence to one zip file. Neither its key nor any URL goes in."""

import asyncio
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

import msgspec
from hexbytes import HexBytes

from node import legacy
from node.archive.evidence import Block
from node.archive.reader import BLOCKS, CHAIN, INDEX, LENGTH, TASK, Archive, BrokenChainError, Index
from node.chain.indexer import Indexer
from node.chain.ledger import Ledger
from node.errors import ChainError, ConfigError
from node.storage.blob_store import evidence_of
from node.storage.charter import Charter
from p2p.car import write_car
from p2p.cid import Cid
from p2p.errors import BlockMissingError, MalformedError
from p2p.files import atomically
from p2p.manifest import Manifest, blocks_of
from p2p.store import BlockStore

PARALLEL_BLOCKS = 16


async def write_archive(indexer: Indexer, store: BlockStore, task: Path, out: Path) -> Index:
    ledger = indexer.ledger
    charter = Charter.decode(store.get(ledger.charter))
    charter.check_task(task)
    if charter.files == legacy.DIGITS_TASK:
        task = legacy.DIGITS_FOLDER
    if out.exists():
        raise ConfigError(f"{out} already exists and is kept; name a new --archive")
    if not out.parent.is_dir():
        raise ConfigError(f"cannot write {out}: no such folder")
    head = ledger.log[-1].block
    index = Index(
        chain_id=ledger.chain_id,
        contract=ledger.address,
        decimals=await indexer.decimals(),
        first_block=ledger.created.block,
        head_block=head,
        head_hash=(await indexer.client.block(head))["hash"].to_0x_hex(),
    )
    with atomically(out) as file:
        with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
            archive.writestr(INDEX, index.model_dump_json(indent=2))
            with archive.open(BLOCKS, "w", force_zip64=True) as car:
                blobs = dict(_blobs(ledger, store))
                cids = dict.fromkeys(cid for blocks in blobs.values() for cid in blocks)
                write_car(car, list(blobs), ((cid, _block(store, cid)) for cid in cids))
            with archive.open(CHAIN, "w", force_zip64=True) as chain:
                await _write_chain(indexer, head, chain)
            for name in charter.files:
                archive.write(task / name, TASK + name)
        _check(Archive(out, file), ledger)
    return index


def _blobs(ledger: Ledger, store: BlockStore) -> Iterator[tuple[Cid, list[Cid]]]:
    """Each root with its blocks. An update that no model needed is kept if it is all there."""
    yield ledger.charter, [ledger.charter]
    needed = [one.blobs[author] for one in ledger.settled if one.blobs for author in one.valid]
    for record in ledger.models:
        needed += evidence_of(Manifest.decode(_block(store, record.cid)))
    for root in (roots := dict.fromkeys([*(record.cid for record in ledger.models), *needed])):
        yield root, [root, *Manifest.decode(_block(store, root)).shards]
    scored = (root for one in ledger.attempts if one.sheets for root in one.blobs.values())
    for root in dict.fromkeys(root for root in scored if root not in roots):
        with suppress(BlockMissingError, MalformedError):
            blocks = blocks_of(store, root)
            for shard in blocks[1:]:
                store.get(shard)
            yield root, blocks


def _block(store: BlockStore, cid: Cid) -> bytes:
    try:
        return store.get(cid)
    except BlockMissingError as error:
        raise BlockMissingError(
            f"the archive would be incomplete: {error}. Ask a member that listens to start its "
            "node, add other members' folders with `fedledger pull`, or give --ipfs"
        ) from None


async def _write_chain(indexer: Indexer, head: int, file: IO[bytes]) -> None:
    ledger, contract = indexer.ledger, HexBytes(indexer.ledger.address)
    cited = {entry.block for entry in ledger.log if entry.name in ("Created", "Settled")}
    numbers = range(ledger.created.block, head + 1)
    for start in range(0, len(numbers), PARALLEL_BLOCKS):
        batch = numbers[start : start + PARALLEL_BLOCKS]
        fetches = (
            Block.fetch(indexer.client, number, contract, number in cited) for number in batch
        )
        for record in map(msgspec.msgpack.encode, await asyncio.gather(*fetches)):
            file.write(LENGTH.pack(len(record)) + record)


def _check(archive: Archive, ledger: Ledger) -> None:
    try:
        if archive.ledger().events != ledger.events:
            raise BrokenChainError("its events differ", None)
    except BrokenChainError as error:
        raise ChainError(
            f"the chain's blocks do not prove its events ({error}). It was reorganised "
            "meanwhile, or does not encode receipts as Ethereum does; nothing was written"
        ) from None
