"""A member's one secret: its Ethereum key, from which its other secrets derive."""

import hmac
import json
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from eth_keys.constants import SECPK1_N
from eth_keys.datatypes import PrivateKey, Signature
from eth_keys.exceptions import BadSignature
from eth_typing import ChecksumAddress
from eth_utils.address import to_checksum_address
from eth_utils.crypto import keccak
from eth_utils.exceptions import ValidationError

from node.errors import ConfigError
from node.identity.secp256k1 import BACKEND
from p2p.files import write_atomic

if TYPE_CHECKING:
    from eth_account.signers.local import LocalAccount

_CARD = b"fedledger card 1"
_PUBLIC_MNEMONIC = "test test test test test test test test test test test junk"
"""Anvil and Hardhat derive their accounts from it, so everyone has those keys."""


@dataclass(frozen=True)
class Key:
    secret: bytes = field(repr=False)
    devnet: bool = False
    """Derived from a devnet's seed, and so known to anyone."""

    @classmethod
    def generate(cls) -> Self:
        return cls(secrets.token_bytes(32))

    @classmethod
    def load(cls, path: str | Path, passphrase: str | Callable[[], str] = "") -> Self:
        """A callable is asked only if the key needs a passphrase."""
        from eth_account import Account

        try:
            keystore = json.loads(Path(path).read_text("utf-8-sig"))
            if keystore.get("devnet") is True:
                return cls(bytes(Account.decrypt(keystore, "")), devnet=True)
            if "crypto" not in map(str.lower, keystore):
                raise ValueError(path)
            phrase = passphrase if isinstance(passphrase, str) else passphrase()
            return cls(bytes(Account.decrypt(keystore, phrase)))
        except OSError as error:
            raise ConfigError(f"cannot read the key {path}: {error.strerror}") from None
        except (ValueError, LookupError, AttributeError, TypeError, NotImplementedError) as error:
            if "MAC mismatch" in str(error):
                raise ConfigError(f"wrong passphrase for {path}") from None
            raise ConfigError(f"{path} is not a keystore; `fedledger key` makes one") from None

    def save(self, path: str | Path, passphrase: str) -> None:
        """As a standard version 3 keystore. A devnet's key has nothing to hide."""
        path = Path(path)
        if path.exists():
            raise ConfigError(f"{path} already exists and is kept; name a new file")
        if not (passphrase or self.devnet):
            raise ConfigError("a key needs a passphrase that is not empty")
        path.parent.mkdir(parents=True, exist_ok=True)
        if self.devnet:
            keystore = self.account().encrypt("", kdf="pbkdf2", iterations=1) | {"devnet": True}
        else:
            keystore = self.account().encrypt(passphrase, kdf="scrypt")
        write_atomic(path, json.dumps(keystore).encode(), durable=not self.devnet)

    def account(self) -> LocalAccount:
        from eth_account import Account  # Slow to import, and readers of the chain never sign.

        account: LocalAccount = Account.from_key(self.private_key)
        return account

    @cached_property
    def private_key(self) -> PrivateKey:
        return PrivateKey(self.secret, BACKEND)

    @cached_property
    def address(self) -> ChecksumAddress:
        return _address(self.private_key.public_key.to_bytes())

    def derive(self, *purpose: object) -> bytes:
        return hmac.digest(self.secret, " ".join(map(str, purpose)).encode(), "sha256")

    @property
    def sealing_key(self) -> X25519PrivateKey:
        return X25519PrivateKey.from_private_bytes(self.derive("invites"))

    @property
    def card(self) -> str:
        """Public: the address, and the signed key to which the owner seals an invite."""
        public = self.sealing_key.public_key().public_bytes_raw()
        return f"{self.address}.{(public + self.sign(_CARD + public)).hex()}"

    def sign(self, message: bytes) -> bytes:
        return self.private_key.sign_msg_hash(_personal(message)).to_bytes()

    def sign_hash(self, digest: bytes) -> bytes:
        """In the 64 bytes of EIP-2098, where the recovery bit is the highest of `s`."""
        signature = self.private_key.sign_msg_hash(digest)
        return int(signature.r << 256 | signature.v << 255 | signature.s).to_bytes(64)

    def check_chain(self, is_development: bool) -> None:
        if not is_development and (self.devnet or self._is_public()):
            raise ConfigError(
                f"{self.address} is a development key that anyone can derive, and this is not a "
                "local development chain; make a key with `fedledger key`"
            )

    def _is_public(self) -> bool:
        from eth_account.hdaccount import key_from_seed, seed_from_mnemonic

        seed = seed_from_mnemonic(_PUBLIC_MNEMONIC, "")
        return any(key_from_seed(seed, f"m/44'/60'/0'/0/{n}") == self.secret for n in range(20))


@dataclass(frozen=True)
class OverlayIdentity:
    key: Key
    federation: str

    @property
    def address(self) -> str:
        return self.key.address

    def sign(self, statement: bytes) -> bytes:
        return self.key.sign(self.federation.encode() + statement)

    def signer_of(self, statement: bytes, signature: bytes) -> str | None:
        return signer_of(self.federation.encode() + statement, signature)


def share_secret(key: Key, federation: str) -> bytes:
    """The X25519 key that opens what others deal or seal to this member."""
    return key.derive("shares", federation)


def reader_key(federation_key: bytes) -> Key:
    """Under which anyone who has the federation's key can pull blocks from its members."""
    return Key(hmac.digest(federation_key, b"fedledger reader", "sha256"))


def read_card(card: str) -> tuple[ChecksumAddress, X25519PublicKey]:
    address, _, rest = "".join(card.split()).partition(".")
    with suppress(ValueError):
        public, signature = bytes.fromhex(rest[:64]), bytes.fromhex(rest[64:])
        signer = signer_of(_CARD + public, signature)
        if signer and signer.lower() == address.lower():
            return signer, X25519PublicKey.from_public_bytes(public)
    raise ConfigError(
        "that is not a whole member card; it is the line that `fedledger key` prints, "
        "an address, a dot and 194 digits"
    )


def signer_of(message: bytes, signature: bytes) -> ChecksumAddress | None:
    return _recover(_personal(message), signature)


def signer_of_hash(digest: bytes, compact: bytes) -> ChecksumAddress | None:
    """Like the contract, it takes only the lower of a signature's two forms."""
    v, s = divmod(int.from_bytes(compact[32:]), 2**255)
    is_low = 2 * s < SECPK1_N
    return _recover(digest, compact[:32] + s.to_bytes(32) + bytes([v])) if is_low else None


def _recover(digest: bytes, signature: bytes) -> ChecksumAddress | None:
    try:
        signed = Signature(signature, backend=BACKEND)
        return _address(BACKEND.ecdsa_recover(digest, signed).to_bytes())
    except BadSignature, ValidationError, TypeError:  # The last is for no bytes at all.
        return None


def _personal(message: bytes) -> bytes:
    """The EIP-191 prefix, under which no signature can pass for a transaction."""
    return keccak(b"\x19Ethereum Signed Message:\n%d%b" % (len(message), message))


@lru_cache(maxsize=2048)
def _address(point: bytes) -> ChecksumAddress:
    return to_checksum_address(keccak(point)[-20:])
