import asyncio
import hashlib
import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from safetensors.torch import load_file, save_file

from devnet.chain.encoding import from_hex
from fedledger import Federation, FedledgerError, Key, audit_archive
from incentives.scores import Median, Score, encode_findings
from node.audit.auditor import AuditOptions, audit
from node.chain.artifacts import decode_event
from p2p.cid import Cid
from p2p.manifest import Manifest
from p2p.store import DiskStore
from scripted import scripted
from support import ROOT, cli


def blob_of_round_3(run, kind):
    """The blob's CID, and the files of its manifest and of its last shard."""
    round_, store = Federation.open(run).round(3), DiskStore(run / "blocks")
    root = Cid.parse(round_.model if kind == "model" else round_.updates[2].manifest)
    shard = Manifest.decode(store.get(root)).shards[-1]
    return str(root), {"manifest": store.path(root), "shard": store.path(shard)}


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[-1] ^= 1
    path.write_bytes(data)


def rewrite_event(run, name, edit):
    """Change the logs of the first transaction that has such an event with a long body."""
    with closing(sqlite3.connect(run / "chain.sqlite")) as database, database:
        for row, text in database.execute("SELECT rowid, receipt FROM transactions").fetchall():
            receipt = json.loads(text)
            for log in receipt["logs"]:
                body = from_hex(log["data"])
                if len(body) > 128 and decode_event(from_hex(log["topics"][0]), body)[0] == name:
                    edit(receipt["logs"], log)
                    database.execute(
                        "UPDATE transactions SET receipt = ? WHERE rowid = ?",
                        (json.dumps(receipt), row),
                    )
                    return


def bump_last_word(_, log):
    log["data"] = log["data"][:-1] + ("1" if log["data"][-1] != "1" else "2")


def test_an_untouched_run_verifies_every_aggregate_and_payout(open_run):
    report = json.loads(cli("audit", "--dir", open_run, "--json").stdout)
    assert report["result"] == "verified"
    counts = {"committees": 10, "payouts": 80, "blobs": 91, "aggregates": 10, "score sheets": 50}
    assert report["checked"] == counts


def test_without_the_key_all_but_the_aggregates_is_checked(run_copy, tmp_path):
    Federation.open(run_copy).export(tmp_path / "model.safetensors", round=4)
    (run_copy / "federation.key").unlink()
    report = Federation.open(run_copy).audit(tmp_path / "model.safetensors")
    assert (report.result, report.model.round, report.checked["aggregates"]) == ("verified", 4, 0)
    assert "needs the key" in report.not_proved[-1]


@pytest.mark.parametrize("kind", ["update", "model"])
@pytest.mark.parametrize("block", ["manifest", "shard"])
def test_an_altered_or_lost_block_is_found_with_its_round_and_blob(open_copy, kind, block):
    root, files = blob_of_round_3(open_copy, kind)
    for damage, result in ((flip_a_bit, "discrepancy"), (lambda path: path.unlink(), "unchecked")):
        damage(files[block])
        report = Federation.open(open_copy).audit(scores=False)
        assert [(one.kind, one.round, one.blob) for one in report.findings] == [(result, 3, root)]


def test_exit_statuses(open_copy, tmp_path):
    root, files = blob_of_round_3(open_copy, "update")
    flip_a_bit(files["shard"])
    assert (
        f"round 3, blob {root}" in cli("audit", "--dir", open_copy, "--no-scores", status=1).stdout
    )
    files["shard"].unlink()
    assert (
        f"round 3, blob {root}" in cli("audit", "--dir", open_copy, "--no-scores", status=2).stdout
    )
    assert "holds no federation" in cli("audit", "--dir", tmp_path / "nowhere", status=2).stderr


def test_an_altered_block_comes_before_any_number_of_absent_ones(open_copy):
    _, files = blob_of_round_3(open_copy, "update")
    flip_a_bit(files["shard"])
    for update in Federation.open(open_copy).round(1).updates:
        DiskStore(open_copy / "blocks").path(Cid.parse(update.manifest)).unlink()
    first, *others = Federation.open(open_copy).audit(scores=False).findings
    assert (first.kind, "peer-2 (0x" in first.message) == ("discrepancy", True)
    assert [(one.kind, "is absent" in one.message) for one in others] == [("unchecked", True)] * 8


def test_the_report_is_a_card_of_a_file_that_always_has_the_same_bytes(default_run, tmp_path):
    federation, paths = Federation.open(default_run), [tmp_path / name for name in "abc"]
    for path in paths:
        federation.export(path, round=7)
    (digest,) = {hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}
    report = federation.audit(paths[0], scores=False, report=tmp_path / "card.html")
    assert [one.rounds for one in report.card.contributors] == [7] * 8
    page = (tmp_path / "card.html").read_text()
    for expected in (digest, "peer-7", "Updates are secret", "model on", "Verified in part"):
        assert expected in page
    assert str(tmp_path) not in page


def test_a_model_file_is_traced_to_its_round_or_refused(default_run, tmp_path):
    path, federation = tmp_path / "model.safetensors", Federation.open(default_run)
    federation.export(path, round=7)
    tensors = load_file(path)
    save_file(dict(reversed(tensors.items())), path)
    assert (
        "model of round 7"
        in cli("audit", "--dir", default_run, "--no-scores", "--model", path).stdout
    )
    tensors["0.bias"][0] += 1e-6
    save_file(tensors, path)
    assert (
        "not a model of this federation"
        in cli("audit", "--dir", default_run, "--no-scores", "--model", path, status=1).stdout
    )
    for content in (b"", b"not tensors at all"):
        path.write_bytes(content)
        assert federation.audit(path, scores=False).result == "discrepancy"


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ("Settled", "payouts to 0x"),
        ("Drawn", "seed draws"),
    ],
)
def test_an_altered_event_is_found(run_copy, event, message):
    rewrite_event(run_copy, event, bump_last_word)
    finding = Federation.open(run_copy).audit(scores=False).findings[0]
    assert (finding.kind, finding.round) == ("discrepancy", 1)
    assert message in finding.message


def test_medians_that_do_not_follow_from_the_sheets_are_found(tmp_path):
    async def scenario():
        async with scripted(tmp_path, [1] * 3) as script:
            await script.submit(dict.fromkeys(range(3), bytes(32)))
            await script.score({validator: [Score(9, 9)] * 3 for validator in range(3)})
            raised = encode_findings([Median(9000, 9, 0), Median(9, 9, 0), Median(9, 9, 0)])
            outcome = script.outcome(bytes(32), bytes(32))._replace(medians=raised)
            for validator in range(2):
                await script.call(validator, "attest", 1, outcome)
            return await audit(script.indexer, script.blobs.store, AuditOptions())

    assert "medians that the validators attested" in asyncio.run(scenario()).findings[0].message


def test_a_dropped_event_is_found(run_copy):
    rewrite_event(run_copy, "Settled", lambda logs, log: logs.remove(log))
    with pytest.raises(FedledgerError, match="events that the contract counts"):
        Federation.open(run_copy).audit(scores=False)


@pytest.mark.parametrize(("name", "aggregates", "slates"), [("2-top-k", 1, 0), ("3", 3, 3)])
def test_stored_runs_with_methods_still_verify(tmp_path, name, aggregates, slates):
    shutil.unpack_archive(ROOT / "tests" / "stored" / f"run-{name}.tar.xz", tmp_path, filter="data")
    report = Federation.open(tmp_path / "run").audit()
    assert report.result == "verified"
    assert (report.checked["aggregates"], report.checked["slates"]) == (aggregates, slates)


def test_a_digits_run_of_the_last_release_is_scored_again_and_archived(tmp_path):
    """Its task read the samples through scikit-learn, which is no longer installed with it."""
    shutil.unpack_archive(ROOT / "tests/stored/run-3-digits.tar.xz", tmp_path, filter="data")
    shutil.rmtree(tmp_path / "run" / "task")
    federation = Federation.open(tmp_path / "run")
    federation.archive(tmp_path / "run.zip")
    for report in (federation.audit(), audit_archive(tmp_path / "run.zip", key=federation.key())):
        assert (report.result, report.checked["score sheets"]) == ("verified", 8)


def test_a_run_stored_in_format_1_still_opens_whole(tmp_path):
    shutil.unpack_archive(ROOT / "tests" / "stored" / "run-1.tar.xz", tmp_path, filter="data")
    federation = Federation.open(tmp_path / "run")
    federation.export(tmp_path / "model.safetensors")
    report = federation.audit(tmp_path / "model.safetensors")
    assert (report.result, report.model.round, report.checked["aggregates"]) == ("verified", 2, 2)
    assert (
        "Claimed"
        in cli(
            "claim", "--dir", tmp_path / "run", "--key", tmp_path / "run/keys/peer-0.json"
        ).stdout
    )


@pytest.mark.parametrize("name", ["1", "2", "2-top-k", "3", "3-digits"])
def test_members_of_earlier_contracts_see_their_pay_claim_it_and_leave(tmp_path, name):
    shutil.unpack_archive(ROOT / "tests" / "stored" / f"run-{name}.tar.xz", tmp_path, filter="data")
    federation, key = Federation.open(tmp_path / "run"), Key.load(tmp_path / "run/keys/peer-0.json")
    peer, steps = federation.peers()[0], federation.workings(key.address)
    findings = federation.audit(scores=False).findings
    for step in steps:
        assert step.credit - step.debt_before == step.reward - step.debt
    assert federation.claim(key) == sum(step.reward for step in steps) == peer.rewards
    assert federation.leave(key) == peer.stake > 0
    assert federation.audit(scores=False).findings == findings
