"""One-off transactions of the owner and of members: fund, admit, claim and leave."""

from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

from eth_utils.address import is_checksum_formatted_address, is_hex_address, to_checksum_address

from node.chain.follower import Follower
from node.chain.membership import Membership, allow
from node.chain.records import Phase
from node.chain.rpc import unhex
from node.chain.sender import Sender
from node.charter import to_units
from node.errors import ConfigError, RevertedError
from node.settings import MAX_WEIGHT

MAX_NAME_BYTES = 64


def address_of(text: str) -> str:
    if not is_hex_address(text):
        raise ConfigError(f"{text[:60]!r} is not an address: 0x and 40 hexadecimal digits")
    address = to_checksum_address(text)
    if is_checksum_formatted_address(text) and text[-40:] != address[2:]:
        raise ConfigError(f"{text} fails its checksum; it may have a typo")
    return address


async def fund_budget(follower: Follower, owner: Sender) -> None:
    """Pay in the reward of all rounds, unless that is done."""
    ledger = follower.ledger
    if not ledger.funded and owner.address == ledger.owner:
        budget = ledger.rules["rounds"] * ledger.rules["roundReward"]
        await allow(follower.token, owner, ledger.address, budget)
        await follower.contract.write(owner, "fund", budget)


async def admit(follower: Follower, owner: Sender, address: str, name: str, weight: int) -> None:
    """Admitting again on the same terms changes nothing, so a lost invite can be written anew."""
    if not 1 <= weight <= MAX_WEIGHT:
        raise ConfigError(f"--weight must be from 1 to {MAX_WEIGHT}")
    if not (name.isprintable() and 0 < len(name.encode()) <= MAX_NAME_BYTES):
        raise ConfigError(f"--name must be 1 to {MAX_NAME_BYTES} bytes of printable text")
    known = follower.ledger.by_address.get(address)
    if known is None:
        await follower.contract.write(owner, "admit", address, weight, name)
    elif (known.name, known.weight) != (name, weight):
        raise ConfigError(
            f"{address} is already admitted as {known.name!r} with weight {known.weight}, "
            "and both are final"
        )


async def fund(follower: Follower, owner: Sender, address: str, coins: Decimal | str) -> None:
    try:
        wanted = to_units(Decimal(coins), 18, "--fund")
    except InvalidOperation:
        raise ConfigError("--fund takes an amount of the chain's coin, like 0.1") from None
    ledger, token = follower.ledger, follower.token
    staked = ledger.by_address[address].stake if address in ledger.by_address else 0
    if (lack := ledger.rules["stake"] - staked - await token.read("balanceOf", address)) > 0:
        await token.write(owner, "transfer", address, lack)
    if (lack := wanted - await follower.rpc.number("eth_getBalance", address, "latest")) > 0:
        gas = await follower.rpc.number("eth_estimateGas", {"from": owner.address, "to": address})
        await owner.send(address, b"", 2 * gas, lack)


async def claim(follower: Follower, sender: Sender) -> int:
    ledger, amount = follower.ledger, 0
    if sender.address == ledger.owner:
        await _advance_if_overdue(follower, sender)
        if follower.ledger.phase is Phase.ENDED and follower.ledger.budget:
            amount += await _moved(follower, sender, "refund", "amount")
        if sender.address not in ledger.by_address:
            return amount
    member = Membership(follower, sender).member
    if member.rewards > member.claimed:
        amount += await _moved(follower, sender, "claim", "amount")
    return amount


async def leave(follower: Follower, sender: Sender) -> int:
    if not Membership(follower, sender).member.staked:
        raise ConfigError(f"{sender.address} has no stake in this federation")
    await _advance_if_overdue(follower, sender)
    return await _moved(follower, sender, "leaveFederation", "stake")


async def _advance_if_overdue(follower: Follower, sender: Sender) -> None:
    """With every node gone, nobody else would."""
    if follower.may_advance():
        with suppress(RevertedError):
            await follower.contract.write(sender, "advance", gas=follower.gas_limit)
        await follower.sync()


async def _moved(follower: Follower, sender: Sender, function: str, field: str) -> int:
    contract = follower.contract
    await contract.rehearse(sender.address, function)
    # An estimate could fall short: leaving costs more if submission has opened in between.
    receipt: dict[str, Any] = await contract.write(sender, function, gas=400_000)
    log = next(log for log in receipt["logs"] if log["address"].lower() == contract.address.lower())
    return int(contract.abi.decode_event(unhex(log["topics"][0]), unhex(log["data"]))[1][field])
