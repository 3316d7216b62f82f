"""Proposing an amendment, and voting on one."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress

from node.chain.artifacts import decode_event
from node.chain.indexer import Indexer
from node.chain.ledger import Ledger
from node.chain.proposals import Amendment, Change, Proposal
from node.chain.records import Member, Phase
from node.chain.sender import Sender
from node.config.amending import changed
from node.errors import ConfigError, NotFoundError, RevertedError
from node.identity.keys import Key, read_card, share_secret
from node.storage.charter import Charter
from node.storage.keyring import new_rotation, secret_in

USAGE = {
    "remove": "MEMBER",
    "replace-key": "MEMBER CARD",
    "weight": "MEMBER WEIGHT",
    "settings": "KEY=VALUE…",
    "rounds": "COUNT",
    "end": "",
}
VOTE_GAS = 400_000
"""Beyond the estimate, since another vote can make this one the deciding one."""


def draft(
    ledger: Ledger, charter: Charter, change: str, given: Sequence[object]
) -> tuple[Amendment, bytes]:
    """The amendment, and the data that goes with it."""
    match change.lower().replace("_", "-"), given:
        case "remove", [str(name)]:
            member = _member(ledger, name)
            return Amendment(Change.REMOVE, member.address), _rotation(ledger, charter, member)
        case "replace-key", [str(name), str(card)]:
            member, (successor, _) = _member(ledger, name), read_card(card)
            amendment = Amendment(Change.REPLACE_KEY, member.address, successor)
            return amendment, _rotation(ledger, charter, member)
        case "weight", [str(name), weight]:
            return Amendment(
                Change.WEIGHT, _member(ledger, name).address, amount=_count(weight)
            ), b""
        case "settings", [Mapping() as changes] if changes:
            new = changed(charter.settings, changes)
            return Amendment(Change.SETTINGS), json.dumps(
                new.model_dump(include={*changes})
            ).encode()
        case "rounds", [_] if charter.settings.epsilon:
            raise ConfigError("the members' privacy budgets cover no more rounds")
        case "rounds", [count]:
            charter.check_rounds(ledger.rules["rounds"] + _count(count))
            return Amendment(Change.ROUNDS, amount=_count(count)), b""
        case "end", []:
            return Amendment(Change.END), b""
    raise ConfigError("propose one of: " + "; ".join(f"{k} {v}".strip() for k, v in USAGE.items()))


async def propose(indexer: Indexer, sender: Sender, amendment: Amendment, data: bytes) -> Proposal:
    receipt = await indexer.contract.write(sender, "propose", amendment, data)
    log = receipt["logs"][0]
    number: int = decode_event(log["topics"][0], log["data"])[1]["proposal"]
    await indexer.catch_up(receipt)
    return indexer.ledger.proposals[number]


async def vote(indexer: Indexer, key: Key, number: int, in_favour: bool) -> Proposal:
    ledger, sender = indexer.ledger, Sender(indexer.client, key)
    if not 0 <= number < len(ledger.proposals):
        raise NotFoundError(f"there is no proposal {number}; `fedledger vote` lists them")
    proposal, voter = ledger.proposals[number], ledger.by_address.get(key.address)
    needs_secret = in_favour and proposal.rotation and voter and voter.id != proposal.subject
    if needs_secret and secret_in(proposal, share_secret(key, ledger.address)) is None:
        raise ConfigError(
            f"proposal {number} rotates the federation's key, but does not give this member the "
            "new one; propose it again"
        )
    await indexer.contract.simulate(sender, "vote", number, in_favour)
    gas = VOTE_GAS + 5000 * len(ledger.members)
    await indexer.catch_up(await indexer.contract.write(sender, "vote", number, in_favour, gas=gas))
    await resume_if_possible(indexer, sender)
    return indexer.ledger.proposals[number]


async def resume_if_possible(indexer: Indexer, sender: Sender) -> None:
    """A federation that ran out of rounds or budget goes on once it has both again."""
    if indexer.ledger.phase is Phase.ENDED:
        with suppress(RevertedError):
            await indexer.contract.simulate(sender, "advance")
            receipt = await indexer.contract.write(sender, "advance", gas=indexer.gas_limit)
            await indexer.catch_up(receipt)


def _member(ledger: Ledger, name: str) -> Member:
    found = [m for m in ledger.members if name.casefold() in (m.name.casefold(), m.address.lower())]
    if len(found) != 1:
        count = "several members have" if found else "no member has"
        raise ConfigError(f"{count} the name or address {name!r}; `status --json` lists them")
    return found[0]


def _count(given: object) -> int:
    if not ((text := str(given)).isdecimal() and len(text) < 9 and 0 < int(text) <= 1_000_000):
        raise ConfigError(f"{given!r} is not a whole number from 1 to 1,000,000")
    return int(text)


def _rotation(ledger: Ledger, charter: Charter, without: Member) -> bytes:
    staying = (one.share_key for one in ledger.members if one.staked and one is not without)
    return new_rotation([bytes.fromhex(charter.owner_key), *staying])
