"""What members sign for the contract (EIP-712), and the structures that it takes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from eth_utils.crypto import keccak

from node.chain.artifacts import CODEC

NO_DECLARATION = bytes(8)
_DOMAIN = "EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)"
_UPDATE = "Update(uint32 attempt,bytes32 base,bytes32 manifest,bytes8 declaration)"
_COMMITMENT = "Commitment(uint32 attempt,bytes32 updates,bytes32 commitment)"
_AGREEMENT = "Agreement(uint32 attempt,bytes32 updates,bytes32 outcome,bytes sheets)"
_OUTCOME = "(bytes32,bytes32,bytes,uint32,bool,uint256[4],bool,bytes32)"


class Signed(NamedTuple):
    member: int
    hash: bytes
    declaration: bytes
    r: bytes
    vs: bytes

    @classmethod
    def of(
        cls, member: int, hash: bytes, signature: bytes, declaration: bytes = NO_DECLARATION
    ) -> Self:
        return cls(member, hash, declaration, signature[:32], signature[32:])


class Outcome(NamedTuple):
    model: bytes
    digest: bytes
    medians: bytes
    unpaid_validators: int = 0
    groundless_appeal: bool = False
    next_trainers: Sequence[int] = (0, 0, 0, 0)
    next_unpaid: bool = False
    evaluation: bytes = bytes(32)

    @property
    def hash(self) -> bytes:
        return keccak(CODEC.encode([_OUTCOME], [self]))


class Domain:
    """Gives the hashes to sign, which hold in one federation on one chain."""

    def __init__(self, chain_id: int, address: str) -> None:
        names = (keccak(text=text) for text in (_DOMAIN, "fedledger", "4"))
        self._prefix = b"\x19\x01" + hash_words(*names, chain_id, int(address, 16))

    def update(self, attempt: int, base: bytes, manifest: bytes, declaration: bytes) -> bytes:
        return self._typed(_UPDATE, attempt, base, manifest, declaration)

    def commitment(self, attempt: int, updates: bytes, commitment: bytes) -> bytes:
        return self._typed(_COMMITMENT, attempt, updates, commitment)

    def agreement(self, attempt: int, updates: bytes, outcome: bytes, sheets_hash: bytes) -> bytes:
        return self._typed(_AGREEMENT, attempt, updates, outcome, sheets_hash)

    def _typed(self, kind: str, *fields: int | bytes) -> bytes:
        return keccak(self._prefix + hash_words(keccak(kind.encode()), *fields))


def hash_words(*words: int | bytes) -> bytes:
    """Solidity's keccak256(abi.encode(…)), for unsigned numbers and bytes of a fixed size."""
    parts = (w.to_bytes(32) if isinstance(w, int) else w.ljust(32, b"\0") for w in words)
    return keccak(b"".join(parts))


def commitment(attempt: int, address: str, scores: bytes, salt: bytes) -> bytes:
    types = ("uint32", "address", "bytes", "bytes32")
    return keccak(CODEC.encode(types, (attempt, address, scores, salt)))


def seed_commitment(address: str, salt: bytes) -> bytes:
    return hash_words(int(address, 16), salt)


def to_words(members: Iterable[int]) -> list[int]:
    bits = sum(1 << member for member in members)
    return [bits >> 256 * index & (1 << 256) - 1 for index in range(4)]


def from_words(words: Sequence[int]) -> list[int]:
    bits = sum(word << 256 * index for index, word in enumerate(words))
    return [member for member in range(bits.bit_length()) if bits >> member & 1]
