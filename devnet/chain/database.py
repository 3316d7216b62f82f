"""One SQLite file: py-evm's own keys and values, and the JSON that the RPC serves."""

import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from cachetools import LRUCache
from eth.db.backends.base import BaseDB

from node.errors import ChainError

VERSION = 1

_SCHEMA = f"""
CREATE TABLE state (key BLOB PRIMARY KEY, value BLOB);
CREATE TABLE blocks (number INTEGER PRIMARY KEY, hash TEXT UNIQUE, json BLOB);
CREATE TABLE transactions (hash TEXT UNIQUE, block INTEGER, json BLOB, receipt BLOB);
CREATE INDEX transactions_by_block ON transactions (block);
PRAGMA user_version = {VERSION};
"""

Json = dict[str, Any]


class Database(BaseDB):
    def __init__(self, path: Path, writable: bool) -> None:
        """A reader sees the chain as it was when it opened the file."""
        self._recent: LRUCache[bytes, bytes] = LRUCache(16384)
        self.is_new = not path.exists()
        mode = "rwc" if writable else "ro"
        try:
            self.sql = sqlite3.connect(f"{path.resolve().as_uri()}?mode={mode}", uri=True)
            if writable:
                self.sql.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
                if self.is_new:
                    self.sql.executescript(_SCHEMA)
            else:
                self.sql.execute("BEGIN")
            (version,) = self.sql.execute("PRAGMA user_version").fetchone()
        except sqlite3.Error as error:
            raise ChainError(f"cannot open the chain in {path}: {error}") from None
        if version != VERSION:
            raise ChainError(f"{path} is not a chain of format {VERSION}; upgrade fedledger")

    def roll_back(self) -> None:
        self.sql.rollback()
        self._recent.clear()

    def close(self, writable: bool) -> None:
        self.roll_back()
        if writable:
            # Back to one file, which opens on read-only media too. A reader may prevent it.
            self.sql.execute("PRAGMA busy_timeout = 0")
            with suppress(sqlite3.OperationalError):
                self.sql.execute("PRAGMA journal_mode = DELETE")
        self.sql.close()

    def __getitem__(self, key: bytes) -> bytes:
        if key not in self._recent:
            row = self.sql.execute("SELECT value FROM state WHERE key = ?", (key,)).fetchone()
            if row is None:
                raise KeyError(key)
            self._recent[key] = row[0]
        return self._recent[key]

    def __setitem__(self, key: bytes, value: bytes) -> None:
        self.sql.execute("REPLACE INTO state VALUES (?, ?)", (key, value))
        self._recent[key] = value

    def __delitem__(self, key: bytes) -> None:
        self._recent.pop(key, None)
        if not self.sql.execute("DELETE FROM state WHERE key = ?", (key,)).rowcount:
            raise KeyError(key)

    def _exists(self, key: bytes) -> bool:
        return bool(self.sql.execute("SELECT 1 FROM state WHERE key = ?", (key,)).fetchone())

    def commit_block(self, block: Json, transactions: Iterable[tuple[Json, Json]]) -> None:
        """Together with all state written since the last block."""
        number, encode = int(block["number"], 16), msgspec.json.encode
        self.sql.execute(
            "INSERT INTO blocks VALUES (?, ?, ?)", (number, block["hash"], encode(block))
        )
        self.sql.executemany(
            "INSERT INTO transactions VALUES (?, ?, ?, ?)",
            [(tx["hash"], number, encode(tx), encode(receipt)) for tx, receipt in transactions],
        )
        self.sql.commit()

    def select(self, query: str, *values: object) -> list[Json]:
        return [msgspec.json.decode(row[0]) for row in self.sql.execute(query, values)]
