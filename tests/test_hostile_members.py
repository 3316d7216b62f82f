"""Real peers beside scripted members who send what no honest peer would."""

import asyncio
import math
import struct
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from devnet.worker import OwnBlocks
from node.audit.auditor import Brief, audit
from node.concurrency import race
from node.conduct import Conduct, Workshop
from node.journal import Journal
from node.learning.data import Holdings, Samples
from node.learning.learner import Learner
from node.peer import Endpoint, Peer
from node.ports import listen, url_of
from node.vault import Vault
from p2p.errors import BlockMissingError
from p2p.manifest import Manifest
from scripted import scripted


def make_peers(script, kinds, blobs=()):
    """Real peers for the scripted members, holding only `blobs` and the first model."""
    pool, charter = script.vault.store, script.vault.store.get(script.ledger.charter)
    roots = [script.ledger.models[0].cid, *blobs]
    known = [cid for root in roots for cid in (root, *Manifest.decode(pool.get(root)).shards)]
    data, compute = Samples.load(script.network.task, "load_data", None), ThreadPoolExecutor(1)
    peers = []
    for member, kind in enumerate(kinds):
        vault = Vault(charter, script.home.key(), OwnBlocks(pool, set(), known))
        settings, listener = vault.charter.settings, listen("127.0.0.1", 0)
        learner = kind(script.network, settings, Holdings.of(data, None, settings))
        workshop = Workshop(vault, Journal(script.home.folder / f"j{member}"), learner, compute)
        endpoint = Endpoint(url_of(listener, "ws"), listener)
        peers.append(Peer(Conduct(script.keys[member], script.follower, workshop), endpoint))
    return peers


async def run_until(script, peers, condition):
    async with asyncio.timeout(60):
        loops = (peer.run() for peer in peers)
        await race(script.follower.run(), *loops, script.follower.until(condition))


def spoiling(spoil):
    class Spoiler(Learner):
        def update(self, base, seed):
            return spoil(super().update(base, seed))

    return Spoiler


def test_nan_infinity_a_wrong_shape_and_a_wrong_hash_are_rejected_and_the_round_goes_on(tmp_path):
    kinds = [
        spoiling(lambda data: struct.pack("<f", math.nan) + data[4:]),
        spoiling(lambda data: struct.pack("<f", math.inf) + data[4:]),
        spoiling(lambda data: data + bytes(2)),
        *[Learner] * 5,
    ]

    async def scenario():
        async with scripted(tmp_path, [1] * 4 + [1000] * 4, rounds=1, fetch_seconds=4) as script:
            await script.call(3, "submit", 1, b"the hash of no manifest at all!!")
            await run_until(script, make_peers(script, kinds), lambda: script.ledger.settled)
            (round_,) = script.ledger.attempts
            assert [verdict.valid for verdict in round_.verdicts] == [False] * 4 + [True] * 4
            assert round_.accepted == [4, 5, 6, 7]
            assert [payout.reward > 0 for payout in round_.payouts] == [False] * 4 + [True] * 4
            report = await audit(script.follower, script.vault.store, Brief(script.home.key()))
            assert (report.result, report.checked["aggregates"]) == ("verified", 1)

    asyncio.run(scenario())


def test_an_update_cannot_be_pulled_before_submission_closes(tmp_path):
    async def scenario():
        async with scripted(tmp_path, [1] * 3, fetch_seconds=2) as script:
            author, copier = make_peers(script, [Learner] * 2)

            async def copy():
                await script.follower.until(lambda: len(script.ledger.round.manifests) == 2)
                root = script.ledger.round.manifests[0]
                with pytest.raises(BlockMissingError):
                    await copier.overlay.fetch(root, [root], lambda: [script.keys[0].address])
                await script.call(2, "submit", 1, bytes(32))
                assert await copier.overlay.fetch(root, [root], lambda: [script.keys[0].address])

            await race(script.follower.run(), author.run(), copier.run(), copy())

    asyncio.run(scenario())


def test_a_captured_committees_model_is_refused_reverted_and_named_by_the_audit(tmp_path):
    async def scenario():
        async with scripted(tmp_path, [1] * 5, rounds=2) as script:
            ledger, vault = script.ledger, script.vault
            first = await vault.read_model(vault.stored, ledger.model)
            state = await vault.read_state(vault.stored, ledger.model, first)
            for member in range(5):
                await script.call(member, "submit", 1, bytes([member]) * 32)
            await script.score({seat: [None] * 5 for seat in range(5)})
            wrecked = replace(first, tensors={k: v + 1000 for k, v in first.tensors.items()})
            blob, record = vault.seal_model(1, ledger.model, state._replace(model=wrecked))
            vault.keep(blob)
            await script.attest(blob.root.digest, record.digest)

            peers = make_peers(script, [Learner] * 5, [blob.root])
            await run_until(script, peers, lambda: ledger.ending is not None)
            assert [record.round for record in ledger.model.lineage()] == [0, 2]
            report = await audit(script.follower, vault.store, Brief(script.home.key()))
            (finding,) = report.findings
            assert (finding.kind, finding.round, finding.blob) == ("discrepancy", 1, str(blob.root))
            assert all(key.address in finding.message for key in script.keys[:3])

    asyncio.run(scenario())


def test_text_that_is_not_utf8_does_not_stop_others_reading_the_chain(tmp_path):
    async def scenario():
        async with scripted(tmp_path, [1, 1]) as script:
            contract = script.follower.contract
            data = contract.abi.encode("reportBack", "ws://AA").replace(b"AA", b"\xff\x1b")
            await script.senders[0].send(contract.address, data, 200_000)
            await script.follower.sync()
            assert script.ledger.members[0].url == "ws://\ufffd\x1b"

    asyncio.run(scenario())
