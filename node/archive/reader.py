"""Opens an archive in place. Nothing is unpacked, decompressed or run."""

import io
import os
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal, Self

import msgspec
from eth_abi.exceptions import DecodingError
from hexbytes import HexBytes
from pydantic import BaseModel, Field, ValidationError
from rlp.exceptions import RLPException

from fedledger.errors import FedledgerError
from node.archive.evidence import Block
from node.chain.contract import is_federation_code
from node.chain.ledger import Ledger
from node.chain.versions import open_ledger
from node.errors import ConfigError
from p2p.car import CarStore
from p2p.errors import MalformedError

INDEX, CHAIN, BLOCKS, TASK = "archive.json", "chain.bin", "blocks.car", "task/"
MAX_BYTES = 1 << 40
MAX_INDEX_BYTES = 1 << 16
MAX_RECORD_BYTES = 64 << 20
LENGTH = struct.Struct("<I")
_NONSENSE = (RLPException, DecodingError, LookupError, TypeError, ValueError, RecursionError)


class Index(BaseModel):
    version: Literal[1] = 1
    chain_id: int
    contract: str = Field(pattern="^0x[0-9a-fA-F]{40}$")
    decimals: int = Field(ge=0, le=255)
    first_block: int = Field(ge=0)
    head_block: int = Field(ge=0)
    head_hash: str = Field(pattern="^0x[0-9a-f]{64}$")


class BrokenChainError(FedledgerError):
    """The archive's blocks do not prove its events."""

    def __init__(self, message: str, ledger: Ledger | None) -> None:
        super().__init__(message)
        self.round = len(ledger.settled) + 1 if ledger and ledger.attempts else None


class _Directory(io.BufferedReader):
    """zipfile reads the list of members at once, however long the file says that it is."""

    def read(self, size: int | None = -1) -> bytes:
        if (size or 0) > MAX_RECORD_BYTES:
            raise MalformedError("its list of files is larger than 64 MiB")
        return super().read(size)


class Archive:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path, self._descriptor = path, file.fileno()
        self._size = os.fstat(self._descriptor).st_size
        with self._explained():
            if self._size > MAX_BYTES:
                raise MalformedError("it is larger than 1 TiB")
            with _Directory(io.FileIO(self._descriptor, closefd=False)) as directory:
                members = zipfile.ZipFile(directory).infolist()
            self._members = {info.filename: info for info in members}
            self.index = self._index()
            self.store = CarStore(self._descriptor, self._span(BLOCKS))

    @classmethod
    @contextmanager
    def open(cls, path: Path) -> Iterator[Self]:
        with path.open("rb") as file:
            yield cls(path, file)

    def ledger(self) -> Ledger:
        index, ledger, parent = self.index, None, None
        number = index.first_block
        for block in self._blocks():
            try:
                for event in block.events(number, parent, HexBytes(index.contract)):
                    if ledger is not None:
                        ledger.apply(event)
                    elif is_federation_code(block.creation_code(event.position)):
                        ledger = open_ledger(index.chain_id, index.contract, event)
                    else:
                        raise MalformedError("the contract was not deployed from fedledger's code")
            except MalformedError as error:
                raise BrokenChainError(f"block {number}: {error}", ledger) from None
            except _NONSENSE:
                message = f"block {number}: it is not a block of a federation's chain"
                raise BrokenChainError(message, ledger) from None
            number, parent = number + 1, block.hash
        if ledger is None or (number - 1, parent) != (index.head_block, HexBytes(index.head_hash)):
            message = f"block {number - 1}: the headers end here, and not at the stated head"
            raise BrokenChainError(message, ledger)
        ledger.block = index.head_block
        return ledger

    def task_file(self, name: str) -> Iterator[bytes] | None:
        """In pieces."""
        if TASK + name not in self._members:
            return None
        with self._explained():
            span = self._span(TASK + name)
            if "/" not in name and len(span) > MAX_RECORD_BYTES:
                raise MalformedError(f"the task's {name!r} is larger than 64 MiB")
        return (self._read(span[at : at + (1 << 20)]) for at in range(0, len(span), 1 << 20))

    def _index(self) -> Index:
        if len(span := self._span(INDEX)) > MAX_INDEX_BYTES:
            raise MalformedError(f"its {INDEX} is larger than {MAX_INDEX_BYTES} bytes")
        try:
            return Index.model_validate_json(self._read(span))
        except ValidationError:
            raise MalformedError(f"its {INDEX} is damaged, or a newer fedledger wrote it") from None

    def _blocks(self) -> Iterator[Block]:
        with self._explained():
            span = self._span(CHAIN)
            while span:
                (length,) = LENGTH.unpack(self._read(span[: LENGTH.size]))
                if length > MAX_RECORD_BYTES:
                    raise MalformedError("a block of its chain is larger than 64 MiB")
                record, span = span[LENGTH.size :][:length], span[LENGTH.size + length :]
                yield msgspec.msgpack.decode(self._read(record), type=Block)

    def _span(self, name: str) -> range:
        if (info := self._members.get(name)) is None:
            raise MalformedError(f"it has no {name}")
        if info.compress_type != zipfile.ZIP_STORED:
            raise MalformedError(f"its {name} is compressed; use the file as it was exported")
        # The local header ends with the lengths of a name and an extra field; then comes the data.
        lengths = range(info.header_offset + 26, info.header_offset + 30)
        start = lengths.stop + sum(struct.unpack("<HH", self._read(lengths)))
        if start + info.file_size > self._size:
            raise MalformedError(f"its {name} is cut short")
        return range(start, start + info.file_size)

    def _read(self, span: range) -> bytes:
        return os.pread(self._descriptor, len(span), span.start)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except MalformedError as error:
            raise ConfigError(f"cannot use the archive {self._path}: {error}") from None
        except (
            *(zipfile.BadZipFile, msgspec.DecodeError, struct.error),
            *(ValueError, OverflowError, OSError, NotImplementedError),
        ):
            raise ConfigError(
                f"{self._path} is cut short, damaged, or not from `fedledger export --archive`"
            ) from None
