"""Reading from and writing to a deployed contract, with its refusals put into words."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, Self

from eth_abi.exceptions import DecodingError
from eth_typing import BlockNumber
from eth_utils.address import to_checksum_address
from eth_utils.crypto import keccak
from hexbytes import HexBytes
from web3.exceptions import ContractLogicError
from web3.types import BlockIdentifier, TxParams, TxReceipt

from node.chain.artifacts import FEDERATION, artifact, decode_error, decode_values, function_of
from node.chain.client import Client
from node.chain.limits import MAX_TRANSACTION_GAS
from node.chain.sender import Sender
from node.errors import ChainError, RevertedError
from node.legacy import is_released_contract

CONSTRUCTOR_BYTES = 23 * 32
_ADVANCE = keccak(b"advance()")[:4]

_REASONS = {
    "NotOwner": "{0} is not the federation's owner; use the key that created it",
    "NotAdmitted": "{0} is not a member; the owner must run `fedledger admit` for it",
    "AlreadyAdmitted": "{0} is already a member",
    "NoVote": "a member cannot propose its own removal; `fedledger leave` takes it out",
    "NotTheOwners": "before round 1 and after the end, only the owner's proposals are voted on",
    "NotOpen": "proposal {0} has already passed, or has expired",
    "DoesNotApply": "that cannot be done: the member is removed, the new key is a member's, "
    "the federation has ended, or there would be too many rounds or members",
    "NotFunded": "the federation's budget is {0}, below one round's reward of {1}",
    "Understaked": "slashing left too little stake; `fedledger leave`, then `node --rejoin`",
    "NotForSale": "a new model came meanwhile, and nothing was paid; try again",
    "TokenTakesFees": "the token delivered {1} of {0} sent; fee-on-transfer tokens cannot be used",
    "RevealDue": "a commitment is still to be revealed; let the node run until it is, then leave",
    "OutOfRange": "the contract takes {0} from {2} to {3}, not {1}",
    "Suspended": "its updates were missing or refused, so it must wait for attempt {0}",
    "ERC20InsufficientBalance": "{0} holds {1} token units but needs {2}",
}


class Contract:
    def __init__(self, client: Client, name: str, address: str) -> None:
        self.client, self.address = client, to_checksum_address(address)
        self._name = name

    @classmethod
    async def deploy(cls, sender: Sender, name: str, *arguments: object) -> tuple[Self, int]:
        """The new contract and the number of its block."""
        factory = sender.client.eth.contract(**artifact(name)._asdict())
        creation: TxParams = {"data": factory.constructor(*arguments).data_in_transaction}
        receipt = await _transact(sender, creation, None)
        return cls(sender.client, name, str(receipt["contractAddress"])), receipt["blockNumber"]

    async def read(
        self, function: str, *arguments: object, block: BlockIdentifier = "latest"
    ) -> Any:
        """A struct's fields are attributes."""
        outputs = function_of(self._name, function).outputs
        try:
            with _explained():
                data = await self.client.eth.call(self._call(function, arguments), block)
            values = decode_values(outputs, data, SimpleNamespace)
        except DecodingError:
            raise ChainError(
                f"no contract with {function}() is at {self.address} "
                f"on chain {self.client.chain_id}"
            ) from None
        return values if outputs[1:] else values[0]

    async def write(
        self, sender: Sender, function: str, *arguments: object, gas: int | None = None
    ) -> TxReceipt:
        """The call is first tried on the node, and is not sent if it would fail. `gas` is added to
        that estimate, for what others may change before it is mined. On a development chain it
        stands alone, since estimates are slow there."""
        return await _transact(sender, self._call(function, arguments), gas)

    async def simulate(self, sender: Sender, function: str, *arguments: object) -> None:
        """Raises if the contract would refuse the call now."""
        with _explained():
            await self.client.eth.call({**self._call(function, arguments), "from": sender.address})

    def encode(self, function: str, *arguments: object) -> bytes:
        """For `multicall`."""
        return function_of(self._name, function).encode(arguments)

    def _call(self, function: str, arguments: tuple[object, ...]) -> TxParams:
        return {"to": self.address, "data": HexBytes(self.encode(function, *arguments))}


def is_federation_code(creation: bytes) -> bool:
    is_current = creation[:-CONSTRUCTOR_BYTES] == artifact(FEDERATION).bytecode
    return is_current or is_released_contract(creation)


async def _transact(sender: Sender, call: TxParams, gas: int | None) -> TxReceipt:
    eth, own = sender.client.eth, call | {"from": sender.address}
    with _explained():
        if gas is None or not sender.client.is_development:
            needed = await _estimate(sender.client, own) * 5 // 4
            gas = min(needed + (gas or 50_000), max(needed, MAX_TRANSACTION_GAS))
        receipt = await sender.send(call, gas)
        if not receipt["status"]:
            await eth.call(
                own, BlockNumber(receipt["blockNumber"])
            )  # Only a call gives the reason.
            raise RevertedError(f"transaction {receipt['transactionHash'].to_0x_hex()} failed")
    return receipt


async def _estimate(client: Client, call: TxParams) -> int:
    try:
        return await client.eth.estimate_gas(call)
    except ContractLogicError:
        if call["data"] != _ADVANCE:  # The latest block can be older than a deadline that is past.
            raise
        return 0


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except ContractLogicError as error:
        # Hardhat nests the revert's data one level deeper.
        data = error.data.get("data") if isinstance(error.data, dict) else error.data
        if not (str(data).startswith("0x") and (decoded := decode_error(HexBytes(str(data))))):
            raise RevertedError(f"the contract refused: {error.message}") from None
        name, values = decoded
        if name in _REASONS:
            raise RevertedError(_REASONS[name].format(*values), name) from None
        raise RevertedError(f"the contract refused with {name}{values}", name) from None
