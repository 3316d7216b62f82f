"""Reading from and writing to a deployed contract, with its refusals put into words."""

from typing import Any, Self

from eth_abi import abi as eth_abi
from eth_abi.exceptions import DecodingError
from eth_utils.address import to_checksum_address
from eth_utils.crypto import keccak

from incentives.draw import MAX_APPEAL_SEATS
from node.chain.abi import Abi, federation_abi, token_abi
from node.chain.rpc import RefusedError, Rpc, block_tag, unhex
from node.chain.sender import Sender
from node.errors import ChainError, RevertedError

MAX_TRANSACTION_GAS = 2**24

_REASONS = {
    "NotOwner": "{0} is not the federation's owner; use the key that created it",
    "NotAdmitted": "{0} is not a member; the owner must run `fedledger admit` for it",
    "AlreadyAdmitted": "{0} is already a member",
    "TooManyMembers": "a federation has at most {0} members",
    "NotFunded": "the federation's budget is {0}, below one round's reward of {1}",
    "Understaked": "slashing left too little stake; `fedledger leave`, then `node --rejoin`",
    "TokenTakesFees": "the token delivered {1} of {0} sent; fee-on-transfer tokens cannot be used",
    "RevealDue": "a commitment is still to be revealed; let the node run until it is, then leave",
    "BadRules": "the contract refuses these settings; the token amounts may be too large",
    "ERC20InsufficientBalance": "{0} holds {1} token units but needs {2}",
}


class Contract:
    def __init__(self, rpc: Rpc, abi: Abi, address: str) -> None:
        self.rpc, self.abi, self.address = rpc, abi, address

    @classmethod
    async def deploy(cls, sender: Sender, abi: Abi, *arguments: object) -> tuple[Self, int]:
        """The new contract and the number of its block."""
        receipt = await _transact(sender, None, abi.encode("constructor", *arguments), None)
        address = to_checksum_address(receipt["contractAddress"])
        return cls(sender.rpc, abi, address), int(receipt["blockNumber"], 16)

    async def read(self, function: str, *arguments: object, block: int | str = "latest") -> Any:
        call = {"to": self.address, "data": "0x" + self.abi.encode(function, *arguments).hex()}
        answer = await _simulate(self.rpc, "eth_call", call, block_tag(block))
        try:
            values = self.abi.decode_result(function, unhex(answer))
        except DecodingError:
            raise ChainError(
                f"no contract with {function}() is at {self.address} on chain {self.rpc.chain_id}"
            ) from None
        return values[0] if len(values) == 1 else values

    async def write(
        self, sender: Sender, function: str, *arguments: object, gas: int | None = None
    ) -> dict[str, Any]:
        """Without `gas`, the call is first tried on the node, and is not sent if it would fail."""
        return await _transact(sender, self.address, self.abi.encode(function, *arguments), gas)

    async def rehearse(self, account: str, function: str, *arguments: object) -> None:
        data = "0x" + self.abi.encode(function, *arguments).hex()
        call = {"from": account, "to": self.address, "data": data}
        await _simulate(self.rpc, "eth_call", call, "latest")


def round_gas(members: int, updates: int, seats: int) -> int:
    """Enough for a call that turns out to close its phase. The contract's tests hold it to this."""
    drawing = 40_000 * min(members, MAX_APPEAL_SEATS) + 12_000 * members
    judging = updates * (3_000 * seats + 25 * seats**2)
    return min(500_000 + drawing + judging, MAX_TRANSACTION_GAS)


def commitment(attempt: int, address: str, scores: bytes, salt: bytes) -> bytes:
    types = ("uint32", "address", "bytes", "bytes32")
    return keccak(eth_abi.encode(types, (attempt, address, scores, salt)))


async def _transact(sender: Sender, to: str | None, data: bytes, gas: int | None) -> dict[str, Any]:
    call = {"from": sender.address, "data": "0x" + data.hex()} | ({"to": to} if to else {})
    if gas is None:
        gas = int(await _simulate(sender.rpc, "eth_estimateGas", call), 16) * 5 // 4 + 50_000
    receipt = await sender.send(to, data, gas)
    if not int(receipt["status"], 16):
        await _simulate(sender.rpc, "eth_call", call, receipt["blockNumber"])
        raise RevertedError(f"transaction {receipt['transactionHash']} failed")
    return receipt


async def _simulate(rpc: Rpc, method: str, *params: object) -> str:
    try:
        answer: str = await rpc(method, *params)
    except RefusedError as error:
        data = error.data.get("data") if isinstance(error.data, dict) else error.data
        if isinstance(data, str) and data.startswith("0x"):
            for abi in (federation_abi(), token_abi()):
                if decoded := abi.decode_error(unhex(data)):
                    name, values = decoded
                    reason = _REASONS.get(name, f"the contract refused with {name}{tuple(values)}")
                    raise RevertedError(reason.format(*values), name) from None
        if "revert" in str(error).lower():
            raise RevertedError(str(error)) from None
        raise
    return answer
