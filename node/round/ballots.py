"""What the validators of one attempt tell each other, off the chain."""

import asyncio
from collections.abc import Callable, Sized
from contextlib import aclosing

from node.chain.ledger import Ledger
from node.chain.messages import Signed, commitment
from node.chain.records import Round
from node.identity.keys import signer_of_hash
from node.round.mailbox import Agreement, Ballot, Mailbox


class Ballots:
    """Keeps each validator's first commitment, the sheet that opens it, and its agreement."""

    def __init__(self, ledger: Ledger, round_: Round, mailbox: Mailbox) -> None:
        self._ledger, self.round, self._mailbox = ledger, round_, mailbox
        self.commitments: dict[int, Signed] = {}
        self.openings: dict[int, tuple[bytes, bytes]] = {}
        self.agreements: dict[int, Agreement] = {}
        self._sending: list[asyncio.Task[None]] = []

    def share(self, own: Ballot) -> None:
        """Until `stop`, or until a fuller ballot takes its place."""
        self.stop()
        self.add(own)
        self._sending = [
            asyncio.create_task(self._mailbox.keep_sending(member, own))
            for member in self.round.committee
            if member != own.member
        ]

    def stop(self) -> None:
        for task in self._sending:
            task.cancel()

    async def until(self, condition: Callable[[], object]) -> None:
        async with aclosing(self._mailbox.messages(Ballot, self.round.attempt)) as batches:
            async for batch in batches:
                for ballot in batch:
                    self.add(ballot)
                if condition():
                    return

    def has_all(self, kind: Sized) -> bool:
        return len(kind) == len(self.round.committee)

    def add(self, ballot: Ballot) -> None:
        """Takes the parts that prove themselves."""
        member, round_, domain = ballot.member, self.round, self._ledger.domain
        if member not in round_.committee:
            return
        address, stage = self._ledger.members[member].address, (round_.attempt, round_.updates.hash)
        if member not in self.commitments:
            if signer_of_hash(domain.commitment(*stage, ballot.hash), ballot.signature) != address:
                return
            self.commitments[member] = Signed.of(member, ballot.hash, ballot.signature)
        if (opening := ballot.opening) and member not in self.openings:
            opens = commitment(round_.attempt, address, *opening) == self.commitments[member].hash
            if opens and len(opening[0]) == 4 * len(round_.manifests):
                self.openings[member] = opening
        if (agreed := ballot.agreement) and member not in self.agreements:
            message = domain.agreement(*stage, agreed.outcome, agreed.sheets)
            if signer_of_hash(message, agreed.signature) == address:
                self.agreements[member] = agreed
