"""CARv1, the IPFS archive of blocks: a header with the roots, then each CID with its block."""

import os
from collections.abc import Iterable, Sequence
from typing import IO

import cbor2

from p2p.cid import CID_BYTES, MAX_BLOCK_BYTES, Cid
from p2p.errors import BlockMissingError, MalformedError, StoreError
from p2p.manifest import link_to
from p2p.store import checked

MAX_HEADER_BYTES = 32 << 20
"""As in Kubo."""
_LENGTH_BYTES = 4


def write_car(file: IO[bytes], roots: Sequence[Cid], blocks: Iterable[tuple[Cid, bytes]]) -> None:
    header = cbor2.dumps({"roots": list(map(link_to, roots)), "version": 1}, canonical=True)
    if len(header) > MAX_HEADER_BYTES:
        raise StoreError(f"{len(roots)} blobs are too many for one CAR file")
    file.write(_varint(len(header)) + header)
    for cid, block in blocks:
        file.write(_varint(CID_BYTES + len(block)) + bytes(cid))
        file.write(block)


class CarStore:
    """A read-only block store on the bytes `span` of an open file."""

    is_remote = False

    def __init__(self, descriptor: int, span: range) -> None:
        self._descriptor = descriptor
        self._places: dict[Cid, range] = {}
        at = self._section(span.start, span.stop, MAX_HEADER_BYTES).stop
        while at < span.stop:
            section = self._section(at, span.stop, CID_BYTES + MAX_BLOCK_BYTES)
            cid = Cid.from_bytes(self._read(section[:CID_BYTES]))
            self._places[cid], at = section[CID_BYTES:], section.stop

    def get(self, cid: Cid) -> bytes:
        if cid not in self._places:
            raise BlockMissingError(f"the archive has no block {cid}")
        return checked(cid, self._read(self._places[cid]))

    def put(self, cid: Cid, block: bytes) -> None:
        raise StoreError("an archive is read-only")

    def pin(self, root: Cid) -> None:
        pass

    def _section(self, at: int, end: int, most: int) -> range:
        length = 0
        for index, byte in enumerate(self._read(range(at, at + _LENGTH_BYTES))):
            length |= (byte & 0x7F) << 7 * index
            if byte < 0x80 and length <= most:
                if at + index + 1 + length > end:
                    raise MalformedError("its blocks are cut short")
                return range(at + index + 1, at + index + 1 + length)
        raise MalformedError(f"a section of its blocks is larger than {most} bytes")

    def _read(self, span: range) -> bytes:
        return os.pread(self._descriptor, len(span), span.start)


def _varint(number: int) -> bytes:
    digits = [number >> shift & 0x7F for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes(digit | 0x80 for digit in digits[:-1]) + bytes(digits[-1:])
