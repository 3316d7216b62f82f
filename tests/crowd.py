"""A ledger of more members than a test could run, made by playing events into it."""

import asyncio
import random
import struct
import threading
from contextlib import contextmanager
from types import SimpleNamespace

from eth_utils import to_checksum_address

from incentives.scores import Score, encode_findings, encode_scores
from node.api.server import serve
from node.api.state import ServerState
from node.chain.ledger import Ledger
from node.chain.messages import Outcome
from node.chain.records import VERSION, Event, Phase
from node.config.settings import Settings
from node.storage.charter import contract_rules
from node.storage.home import Home
from node.system.concurrency import race
from node.system.ports import LOOPBACK, listen, url_of
from node.views.pay import workings_of


def crowded_ledger(names, rounds):
    rng, rules = random.Random(0), contract_rules(Settings(), 18)

    def address():
        return to_checksum_address(rng.randbytes(20))

    def event(kind, **fields):
        return Event(kind, fields, 1, 0, "0x" + rng.randbytes(32).hex())

    def model():
        return {"model": rng.randbytes(32), "digest": rng.randbytes(32)}

    founding = {"owner": address(), "token": address(), "charter": bytes(32), "rules": rules}
    ledger = Ledger(1, address(), event("Created", version=VERSION, **founding, **model()))

    def emit(kind, **fields):
        ledger.apply(event(kind, **fields))

    emit("Funded", amount=10 * rules["roundReward"])
    everyone = range(len(names))
    for member, name in enumerate(names):
        emit("Admitted", member=member, account=address(), weight=rng.randint(1, 99), name=name)
        emit("Joined", member=member, url="ws://host:1")
    emit("PhaseOpened", phase=Phase.SEED_REVEAL, deadline=0, due=[0])
    for number in range(1, rounds + 2):
        emit("Drawn", round=number, attempt=number, committee=everyone[:5], isFinal=False)
        emit("PhaseOpened", phase=Phase.SUBMIT, deadline=2 * 10**9, due=[2 ** len(names) - 1])
        if number > rounds:
            break
        for member in everyone:
            emit("Submitted", member=member, manifest=rng.randbytes(32), declaration=bytes(8))
        sheet = encode_scores([Score(*[rng.randint(-200, 600)] * 2) for _ in everyone])
        emit("Agreed", sheets=sheet * len(ledger.round.committee))
        payouts = [
            int.from_bytes(struct.pack(">HHhH", member, *standing) + reward.to_bytes(12))
            for member, _, *standing, reward in (one.payout for one in workings_of(ledger.round))
        ]
        outcome = Outcome(*model().values(), encode_findings([*ledger.round.findings.values()]))
        fees = [0] * len(ledger.round.committee)
        emit("Settled", outcome=outcome._asdict(), payouts=payouts, fees=fees, sender="")
    return ledger


@contextmanager
def serving_ledger(ledger, folder):
    """The real server, with a stand-in for the chain."""

    async def decimals():
        return 18

    async def receipt(*_):
        return {"gasUsed": 21_000}

    class Chain:
        block, confirmations, failures, silent_seconds = 1, 0, 0, 0
        client = SimpleNamespace(eth=SimpleNamespace(get_transaction_receipt=receipt))
        block_hash = property(lambda self: self.ledger.events.to_bytes(8))

    chain = Chain()
    chain.ledger, chain.decimals = ledger, decimals
    done = threading.Event()
    with listen(LOOPBACK, 0) as listener:
        url = url_of(listener)
        work = race(
            serve(ServerState(chain, Home(folder), None), listener), asyncio.to_thread(done.wait)
        )
        thread = threading.Thread(target=asyncio.run, args=(work,))
        thread.start()
        try:
            yield url
        finally:
            done.set()
            thread.join()
