"""Real peers beside scripted members who send what no honest peer would."""

import asyncio
import math
import struct
from dataclasses import replace

import pytest
from eth_utils import keccak

from incentives.scores import Score
from node.audit.auditor import AuditOptions, audit
from node.chain.artifacts import CODEC
from node.learning.training.learner import Learner
from node.system.concurrency import race
from p2p.errors import BlockMissingError
from p2p.stream import Stream
from scripted import make_peers, run_until, scripted
from support import TINY_TASK


def spoiling(spoil):
    class Spoiler(Learner):
        def update(self, *given):
            return spoil(super().update(*given))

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
            await script.submit({3: b"the hash of no manifest at all!!"})
            await run_until(script, make_peers(script, kinds), lambda: script.ledger.settled)
            (round_,) = script.ledger.attempts
            assert round_.valid == round_.accepted == [4, 5, 6, 7]
            assert [payout.reward > 0 for payout in round_.payouts] == [False] * 4 + [True] * 4
            report = await audit(
                script.indexer, script.blobs.store, AuditOptions(script.home.key())
            )
            assert (report.result, report.checked["aggregates"]) == ("verified", 1)

    asyncio.run(scenario())


def test_streaming_from_the_store_changes_no_score_and_no_model(tmp_path, monkeypatch):
    wide = "nn.Sequential(nn.Linear(4, 800), nn.ReLU(), nn.Linear(800, 800), nn.Linear(800, 2))"
    code = TINY_TASK.replace("nn.Linear(4, 2)", wide)
    reads, read = [], Stream.__getitem__
    monkeypatch.setattr(Stream, "__getitem__", lambda *given: reads.append(1) or read(*given))

    async def scenario(folder):
        folder.mkdir()
        async with scripted(
            folder, [1] * 4, code, rounds=2, committee=3, learning_rate=0.01
        ) as script:
            ledger = script.ledger
            await run_until(
                script, make_peers(script, [Learner] * 4), lambda: ledger.ending is not None
            )
            assert all(round_.accepted for round_ in ledger.attempts)
            return [(round_.sheets, round_.model.digest) for round_ in ledger.attempts]

    monkeypatch.setattr("node.lifecycle.founding.secrets.token_bytes", bytes)
    held = asyncio.run(scenario(tmp_path / "held"))
    assert not reads
    monkeypatch.setattr("node.storage.blob_store.HELD_BYTES", 0)
    assert asyncio.run(scenario(tmp_path / "streamed")) == held
    assert reads


def test_an_update_cannot_be_pulled_before_submission_closes(tmp_path):
    async def scenario():
        async with scripted(tmp_path, [1] * 3, fetch_seconds=2) as script:
            author, copier = make_peers(script, [Learner] * 2)

            async def copy():
                await script.indexer.client.request("evm_increaseTime", 3300)
                await script.indexer.client.request("evm_mine")
                await script.indexer.until(lambda: len(script.ledger.round.manifests) == 2)
                root = script.ledger.round.manifests[0]
                found = {}
                wish = (root, [root], lambda: [script.keys[0].address], found.__setitem__)
                with pytest.raises(BlockMissingError):
                    await copier.overlay.fetch(*wish)
                await script.submit({2: bytes(32)})
                await copier.overlay.fetch(*wish)
                assert root.matches(found[0])

            await race(script.indexer.run(), author.run(), copier.run(), copy())

    asyncio.run(scenario())


def test_a_devnets_public_keys_alone_do_not_open_its_overlay(tmp_path):
    async def scenario():
        async with scripted(tmp_path, [1] * 3, fetch_seconds=1) as script:
            peers = make_peers(script, [Learner] * 3, passwords=["secret", "secret", ""])

            async def watch():
                while not peers[0].overlay.gossip.neighbours:
                    await asyncio.sleep(0.05)
                await asyncio.sleep(1)
                assert [len(peer.overlay.gossip.neighbours) for peer in peers] == [1, 1, 0]

            await race(script.indexer.run(), *(peer.run() for peer in peers), watch())

    asyncio.run(scenario())


def test_a_captured_committees_model_is_refused_reverted_and_named_by_the_audit(tmp_path):
    async def scenario():
        async with scripted(tmp_path, [1] * 5, rounds=2) as script:
            ledger, blobs = script.ledger, script.blobs
            first = await blobs.read_model(ledger.model)
            state = await blobs.read_state(ledger.model, first)
            updates = [blobs.seal_update(ledger, ledger.round, n, bytes(28)) for n in range(5)]
            for blob in updates:
                blobs.keep(blob)
            await script.submit({member: blob.root.digest for member, blob in enumerate(updates)})
            await script.score({validator: [Score(9, 9)] * 5 for validator in range(5)})
            wrecked = replace(first, tensors={k: v + 1000 for k, v in first.tensors.items()})
            record = blobs.seal_model(ledger.round, state._replace(model=wrecked))
            await script.attest(record.cid.digest, record.digest)

            peers = make_peers(script, [Learner] * 5, [record.cid])
            await run_until(script, peers, lambda: ledger.ending is not None)
            assert [record.round for record in ledger.model.lineage()] == [0, 2]
            report = await audit(script.indexer, blobs.store, AuditOptions(script.home.key()))
            (finding,) = report.findings
            assert (finding.kind, finding.round, finding.blob) == (
                "discrepancy",
                1,
                str(record.cid),
            )
            assert all(key.address in finding.message for key in script.keys[:3])

    asyncio.run(scenario())


def test_text_that_is_not_utf8_does_not_stop_others_reading_the_chain(tmp_path):
    async def scenario():
        async with scripted(tmp_path, [1, 1]) as script:
            contract = script.indexer.contract
            data = keccak(b"reportBack(string)")[:4] + CODEC.encode(["bytes"], [b"ws://\xff\x1b"])
            await script.senders[0].send({"to": contract.address, "data": data}, 200_000)
            await script.indexer.sync()
            assert script.ledger.members[0].url == "ws://\ufffd\x1b"

    asyncio.run(scenario())
