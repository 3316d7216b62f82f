"""What a member can check before it stakes anything."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from fedledger.errors import FedledgerError
from node.chain.amounts import in_tokens
from node.chain.records import Phase, Status
from node.errors import ConfigError
from node.learning.training.learner import Learner
from node.round.peer import Peer
from node.round.timing import trial
from node.storage.blob_store import BlobStore
from node.views.overview import secrecy
from p2p.mesh import probe


class Check(NamedTuple):
    name: str
    passed: bool
    detail: str


class Preflight:
    def __init__(self, peer: Peer, blobs: BlobStore, learner: Learner, url: str) -> None:
        self._membership, self._blobs, self._learner = peer.membership, blobs, learner
        self._ledger, self._url = peer.ledger, url

    async def run(self) -> list[Check]:
        checks: dict[str, Callable[[], Awaitable[str]]] = {
            "gas": self._gas,
            "stake": self._stake,
            "neighbours": self._neighbours,
            "training": self._training,
            "secrecy": self._secrecy,
        }
        results = []
        for name, check in checks.items():
            try:
                results.append(Check(name, True, await check()))
            except FedledgerError as error:
                results.append(Check(name, False, str(error)))
        return results

    async def _gas(self) -> str:
        balance, call = await self._membership.check_gas(calls=4)
        return f"{balance / 10**18:.4g} coins; a call costs at most {call / 10**18:.2g} today"

    async def _stake(self) -> str:
        if self._ledger.phase is Phase.ENDED:
            raise ConfigError("the federation has ended, so there is nothing to join")
        if self._membership.is_admitted and self._membership.member.staked:
            return "already staked"
        await self._membership.check_stake()
        stake = in_tokens(self._ledger.rules["stake"], await self._membership.indexer.decimals())
        return f"holds the {stake} to stake"

    async def _neighbours(self) -> str:
        me = self._ledger.by_address.get(self._membership.sender.address)
        others = [m for m in self._ledger.members if m.status is Status.ACTIVE and m is not me]
        listening = [member for member in others if member.url][:8]
        faults = await asyncio.gather(*(probe(m.url, m.address) for m in listening))
        if listening and all(faults) and not self._url:
            raise ConfigError(
                f"no member can be reached ({listening[0].url!r}: {faults[0]}); "
                "check the firewall and HTTPS_PROXY"
            )
        if not listening:
            return "no other member listens yet"
        return f"reached {faults.count(None)} of {len(listening)} listening members"

    async def _secrecy(self) -> str:
        return secrecy(self._ledger)

    async def _training(self) -> str:
        blobs, settings = self._blobs, self._learner.settings
        base = await blobs.read_model(self._ledger.models[0])
        training, scoring = trial(self._learner, base)
        summary = (
            f"about {training:.2g} s to train, of {settings.submit_seconds} s allowed, and "
            f"{scoring:.2g} s to score, of {settings.score_seconds} s"
        )
        if training > settings.submit_seconds or scoring > settings.score_seconds / 2:
            raise ConfigError(f"{summary}; use a faster --device, or less data")
        return summary
