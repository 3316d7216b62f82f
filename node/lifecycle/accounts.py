"""One-off transactions of the owner and of members: fund, admit, claim and leave."""

from contextlib import suppress
from decimal import Decimal, InvalidOperation

from eth_typing import ChecksumAddress
from eth_utils.address import is_checksum_formatted_address, is_hex_address, to_checksum_address
from web3.types import Wei

from node.chain.artifacts import decode_event
from node.chain.indexer import Indexer
from node.chain.membership import Membership, allow
from node.chain.proposals import Amendment, Change, Proposal
from node.chain.records import Phase, Status
from node.chain.sender import Sender
from node.config.settings import MAX_WEIGHT
from node.errors import ConfigError, RevertedError
from node.lifecycle.amendments import propose
from node.storage.charter import to_units

MAX_NAME_BYTES = 64


def address_of(text: str) -> ChecksumAddress:
    if not is_hex_address(text):
        raise ConfigError(f"{text[:60]!r} is not an address: 0x and 40 hexadecimal digits")
    address = to_checksum_address(text)
    if is_checksum_formatted_address(text) and text[-40:] != address[2:]:
        raise ConfigError(f"{text} fails its checksum; it may have a typo")
    return address


def checked_name(name: str) -> str:
    if not (name.isprintable() and 0 < len(name.encode()) <= MAX_NAME_BYTES):
        raise ConfigError(f"--name must be 1 to {MAX_NAME_BYTES} bytes of printable text")
    return name


async def fund_budget(indexer: Indexer, owner: Sender) -> None:
    """Pay in the reward of all rounds, unless that is done."""
    if not indexer.ledger.funded and owner.address == indexer.ledger.owner:
        await top_up(indexer, owner)


async def top_up(indexer: Indexer, owner: Sender) -> int:
    """For all rounds to come, and for those that a proposal may still add."""
    ledger = indexer.ledger
    proposed = sum(
        one.amendment.amount
        for one in ledger.proposals
        if one.amendment.change is Change.ROUNDS and one.is_applied is None
        if not one.has_expired(indexer.now())
    )
    rounds = ledger.rules["rounds"] + proposed - len(ledger.settled)
    await indexer.contract.simulate(owner, "fund", 0)
    if (lack := max(rounds * ledger.rules["roundReward"] - ledger.budget, 0)) > 0:
        await allow(indexer.token, owner, ledger.address, lack)
        await indexer.catch_up(await indexer.contract.write(owner, "fund", lack))
    return lack


async def admit(
    indexer: Indexer, owner: Sender, address: str, name: str, weight: int
) -> Proposal | None:
    """Once round 1 has begun, this only proposes it. Admitting again on the same terms changes
    nothing, so a lost invite can be written anew."""
    if not 1 <= weight <= MAX_WEIGHT:
        raise ConfigError(f"--weight must be from 1 to {MAX_WEIGHT}")
    if indexer.ledger.rules["isOpen"] and weight != 1:
        raise ConfigError("every member of an open federation has --weight 1")
    checked_name(name)
    known = indexer.ledger.by_address.get(address)
    if known is None and indexer.ledger.phase is not Phase.SETUP:
        admission = Amendment(Change.ADMIT, address, amount=weight, name=name)
        for one in indexer.ledger.proposals:
            is_pending = one.is_applied is None and not one.has_expired(indexer.now())
            if one.amendment == admission and is_pending:
                return one
        return await propose(indexer, owner, admission, b"")
    if known is None:
        await indexer.contract.write(owner, "admit", address, weight, name)
    elif known.status is Status.REMOVED:
        raise ConfigError(f"the members have removed {address}")
    elif (known.name, known.weight) != (name, weight):
        raise ConfigError(
            f"{address} is already admitted as {known.name!r} with weight {known.weight}, "
            "which only `fedledger propose weight` changes"
        )
    return None


async def fund(
    indexer: Indexer, owner: Sender, address: ChecksumAddress, coins: Decimal | str
) -> None:
    try:
        wanted = to_units(Decimal(coins), 18, "--fund")
    except InvalidOperation:
        raise ConfigError("--fund takes an amount of the chain's coin, like 0.1") from None
    ledger, token = indexer.ledger, indexer.token
    staked = ledger.by_address[address].stake if address in ledger.by_address else 0
    if (lack := ledger.rules["stake"] - staked - await token.read("balanceOf", address)) > 0:
        await token.write(owner, "transfer", address, lack)
    gas_is_free = not any((await owner.market_fees()).values())
    if not gas_is_free and (lack := wanted - await indexer.client.eth.get_balance(address)) > 0:
        gas = await indexer.client.eth.estimate_gas({"from": owner.address, "to": address})
        await owner.send({"to": address, "value": Wei(lack)}, 2 * gas)


async def claim(indexer: Indexer, sender: Sender) -> int:
    ledger, amount = indexer.ledger, 0
    if sender.address == ledger.owner:
        await _advance_if_overdue(indexer, sender)
        if indexer.ledger.phase is Phase.ENDED and indexer.ledger.budget:
            amount += await _moved(indexer, sender, "refund", "amount")
        if sender.address not in ledger.by_address:
            return amount
    member = Membership(indexer, sender).member
    if member.rewards > member.claimed:
        amount += await _moved(indexer, sender, "claim", "amount")
    return amount


async def leave(indexer: Indexer, sender: Sender) -> int:
    if not Membership(indexer, sender).member.stake:
        raise ConfigError(f"{sender.address} has no stake in this federation")
    await _advance_if_overdue(indexer, sender)
    return await _moved(indexer, sender, "leaveFederation", "stake")


async def _advance_if_overdue(indexer: Indexer, sender: Sender) -> None:
    """With every node gone, nobody else would."""
    if indexer.may_advance():
        with suppress(RevertedError):
            await indexer.contract.write(sender, "advance", gas=indexer.gas_limit)
        await indexer.sync()


async def _moved(indexer: Indexer, sender: Sender, function: str, field: str) -> int:
    contract = indexer.contract
    await contract.simulate(sender, function)
    # An estimate could fall short: leaving costs more if submission has opened in between.
    receipt = await contract.write(sender, function, gas=400_000)
    log = next(log for log in receipt["logs"] if log["address"] == contract.address)
    return int(decode_event(log["topics"][0], log["data"])[1][field])
