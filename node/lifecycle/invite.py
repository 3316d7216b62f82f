"""An invite: where a federation is, and, sealed to one member, its key, charter and first model."""

from pathlib import Path
from typing import Literal, Self

import msgspec
from cryptography.exceptions import InvalidTag
from yarl import URL

from node.chain.ledger import Ledger
from node.chain.locator import Locator
from node.errors import ConfigError
from node.identity.keys import Key, read_card
from node.storage.home import Home
from node.storage.keyring import SUITE
from p2p.cid import Cid
from p2p.files import write_atomic
from p2p.manifest import blocks_of
from p2p.store import BlockStore, checked

ANYONE, BUYERS = "anyone", "buyers"


class _Contents(msgspec.Struct):
    key: bytes
    blocks: dict[bytes, bytes]
    pins: list[bytes]


class Invite(msgspec.Struct):
    """One of version 2 is for anyone, and is not sealed."""

    version: Literal[1, 2]
    federation: dict[str, str | int | None]
    recipient: str
    sealed: bytes

    @classmethod
    def make(cls, home: Home, store: BlockStore, ledger: Ledger, card: str | None) -> Self:
        """Without a `card` it is public: an open federation's invite, or an offer of models."""
        locator, key = home.locator(), home.key()
        if key is None:
            raise ConfigError(f"{home.folder} has no federation.key to pass on")
        url = URL(locator.rpc or "")
        # Anything after the port may be the owner's API key.
        rpc = locator.rpc if url and not url.user and url.path_qs == "/" else None
        federation = locator.model_copy(update={"rpc": rpc, "ipfs": None}).model_dump()
        roots = [ledger.charter, ledger.models[0].cid]
        cids = [roots[0], *blocks_of(store, roots[1])]
        if card is None and not ledger.rules["isOpen"]:
            if not ledger.rules["modelPrice"]:
                raise ConfigError("the federation has neither open_membership nor a model_price")
            key, roots, cids = b"", roots[:1], cids[:1]
        blocks = {bytes(cid): store.get(cid) for cid in cids}
        contents = msgspec.msgpack.encode(_Contents(key, blocks, [bytes(root) for root in roots]))
        if card is None:
            return cls(2, federation, ANYONE if key else BUYERS, contents)
        recipient, public = read_card(card)
        return cls(1, federation, recipient, SUITE.encrypt(contents, public, _context(federation)))

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            invite = msgspec.json.decode(path.read_text("utf-8-sig"), type=cls)
            Locator.model_validate(invite.federation)
        except OSError as error:
            raise ConfigError(f"cannot read the invite {path}: {error.strerror}") from None
        except msgspec.DecodeError, ValueError:
            raise ConfigError(f"{path} is not an invite from `fedledger admit`") from None
        return invite

    def write(self, path: Path) -> None:
        write_atomic(path, msgspec.json.format(msgspec.json.encode(self)))

    @property
    def locator(self) -> Locator:
        return Locator.model_validate(self.federation)

    @property
    def is_offer(self) -> bool:
        return self.recipient == BUYERS

    def check_recipient(self, key: Key) -> None:
        if self.version == 1 and key.address != self.recipient:
            raise ConfigError(f"the invite is for {self.recipient}, but the key is {key.address}")

    def unpack(self, key: Key, home: Home, store: BlockStore) -> None:
        self.check_recipient(key)
        try:
            plain = self.sealed
            if self.version == 1:
                plain = SUITE.decrypt(plain, key.sealing_key, _context(self.federation))
            contents = msgspec.msgpack.decode(plain, type=_Contents)
        except InvalidTag, ValueError, msgspec.DecodeError:
            raise ConfigError("the invite was altered; ask the owner for it again") from None
        for name, block in contents.blocks.items():
            store.put(Cid.from_bytes(name), checked(Cid.from_bytes(name), block))
        for root in contents.pins:
            store.pin(Cid.from_bytes(root))
        if contents.key:
            home.save_key(contents.key)


def _context(federation: dict[str, str | int | None]) -> bytes:
    return b"fedledger invite 1" + msgspec.json.encode(federation, order="sorted")
