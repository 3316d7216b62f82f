"""One member's transactions."""

from node.chain.amounts import in_tokens
from node.chain.contract import Contract
from node.chain.indexer import Indexer
from node.chain.limits import APPROVAL_GAS
from node.chain.records import Member
from node.chain.sender import Sender, out_of_gas
from node.errors import ChainError, ConfigError


class Membership:
    def __init__(self, indexer: Indexer, sender: Sender) -> None:
        self.indexer, self.sender = indexer, sender
        self.token = indexer.token
        self.acting = 0
        """Calls that are sent but not yet in the ledger."""

    @property
    def member(self) -> Member:
        member = self.indexer.ledger.by_address.get(self.sender.address)
        if member is None:
            raise ConfigError(
                f"{self.sender.address} is not a member of {self.indexer.ledger.address}; "
                "use the key that the owner admitted"
            )
        return member

    @property
    def is_admitted(self) -> bool:
        return self.sender.address in self.indexer.ledger.by_address

    async def act(self, function: str, *arguments: object, gas: int = 0) -> None:
        """Send a call that may close a phase, and wait until the ledger shows it."""
        contract = self.indexer.contract
        if self.indexer.confirmations and function != "advance":
            # The ledger is behind the head, where this may already have been done.
            await contract.simulate(self.sender, function, *arguments)
        self.acting += 1
        try:
            receipt = await contract.write(
                self.sender, function, *arguments, gas=gas or self.indexer.gas_limit
            )
            await self.indexer.confirmed(receipt)
        finally:
            self.acting -= 1

    async def check_gas(self, calls: int) -> tuple[int, int]:
        """The balance and a call's highest cost today. Raises unless `calls` are covered."""
        sender = self.sender
        balance = await sender.client.eth.get_balance(sender.address)
        cost = self.indexer.gas_limit * max((await sender.market_fees()).values())
        if balance < calls * cost:
            raise out_of_gas(sender.address, sender.client.chain_id)
        return balance, cost

    async def check_stake(self) -> None:
        address, kept = self.sender.address, self.member.stake if self.is_admitted else 0
        stake = self.indexer.ledger.rules["stake"] - kept
        if (held := await self.token.read("balanceOf", address)) < stake:
            decimals = await self.indexer.decimals()
            raise ChainError(
                f"{address} holds {in_tokens(held, decimals)} of {self.token.address}, but the "
                f"stake is {in_tokens(stake, decimals)}; get tokens, or ask the owner "
                "(`fedledger admit --fund`)"
            )

    async def join(self, url: str, key: bytes) -> None:
        await self._offer_stake()
        await self.act_with_key(key, "join", url)

    async def enrol(self, name: str, url: str, key: bytes) -> None:
        """In an open federation."""
        await self._offer_stake()
        encode = self.indexer.contract.encode
        await self.act("multicall", [encode("enrol", name, url), encode("publishKey", key)])

    async def _offer_stake(self) -> None:
        await self.check_stake()
        ledger = self.indexer.ledger
        await allow(self.token, self.sender, ledger.address, ledger.rules["stake"])

    async def act_with_key(self, key: bytes, function: str, *arguments: object) -> None:
        """Publishes the key for shares in the same transaction, unless the member has one."""
        if self.member.share_key:
            return await self.act(function, *arguments)
        encode = self.indexer.contract.encode
        return await self.act(
            "multicall", [encode("publishKey", key), encode(function, *arguments)]
        )


async def allow(token: Contract, sender: Sender, spender: str, amount: int) -> None:
    if await token.read("allowance", sender.address, spender) < amount:
        await token.write(sender, "approve", spender, amount, gas=APPROVAL_GAS)
