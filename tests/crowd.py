"""A ledger of more members than a test could run, made by playing events into it."""

import asyncio
import random
import threading
from contextlib import contextmanager
from types import SimpleNamespace

from eth_utils import to_checksum_address

from incentives.scores import Score, encode_scores
from incentives.settlement import VERSION, Standing, settle
from node.api.app import serve
from node.api.state import ServerState
from node.chain.ledger import Ledger
from node.chain.records import Event, Phase
from node.config.settings import Settings
from node.storage.charter import contract_rules
from node.storage.home import Home
from node.system.concurrency import race
from node.system.ports import LOOPBACK, listen, url_of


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
    for number in range(1, rounds + 2):
        emit("Drawn", round=number, attempt=number, committee=everyone[:5], byWeight=False)
        emit("PhaseOpened", phase=Phase.SUBMIT, deadline=2 * 10**9, due=[2 ** len(names) - 1])
        if number > rounds:
            return ledger
        scores = {member: Score(*[rng.randint(-20, 60)] * 2) for member in everyone}
        for member in everyone:
            emit("Submitted", member=member, manifest=rng.randbytes(32))
        standings = {
            m.id: Standing(m.weight, m.reputation, m.debt, m.rewards) for m in ledger.members
        }
        workings, attested = settle(scores, standings, rules["roundReward"], False), model()
        for validator in everyone[:5]:
            emit(
                "Revealed",
                member=validator,
                scores=encode_scores([*scores.values()]),
                salt=bytes(32),
            )
            emit("Attested", member=validator, **attested)
        emit("Judged", verdicts=[one.verdict._asdict() for one in workings])
        emit("Settled", payouts=[one.payout._asdict() for one in workings], **attested)
    return ledger


@contextmanager
def serving_ledger(ledger, folder):
    """The real server, with a stand-in for the chain."""

    async def decimals(_):
        return 18

    async def receipt(*_):
        return {"gasUsed": 21_000}

    client = SimpleNamespace(eth=SimpleNamespace(get_transaction_receipt=receipt))
    chain = SimpleNamespace(
        ledger=ledger, block=1, client=client, token=SimpleNamespace(read=decimals)
    )
    chain.block_hash = "0x1"
    chain.until = lambda _: asyncio.sleep(3600)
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
