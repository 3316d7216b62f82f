"""Archives: what they hold, and that no evidence in them can be altered unnoticed."""

import asyncio
import json
import shutil
import zipfile
from dataclasses import replace

import msgspec
import pytest
import rlp
from hypothesis import given, settings
from hypothesis import strategies as st

from fedledger import Federation, FedledgerError, audit_archive
from incentives.scores import Score
from node.archive import evidence
from node.archive.evidence import Block
from node.archive.reader import BLOCKS, CHAIN, INDEX, LENGTH
from node.archive.writer import write_archive
from node.chain.artifacts import decode_event
from p2p.cid import Cid
from p2p.manifest import Manifest
from p2p.store import DiskStore
from scripted import scripted
from support import ROOT, TINY_TASK, cli, devnet, serving, write_task


@pytest.fixture(scope="module")
def archive(open_run, tmp_path_factory):
    path = tmp_path_factory.mktemp("archive") / "run.zip"
    Federation.open(open_run).archive(path)
    return path


@pytest.fixture(scope="module")
def served_open(open_run, tmp_path_factory):
    with serving(shutil.copytree(open_run, tmp_path_factory.mktemp("served") / "run")) as server:
        yield server


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(ROOT / "tests" / "stored" / "run-2.tar.xz", tmp_path, filter="data")
    return tmp_path


def parts_of(path):
    with zipfile.ZipFile(path) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def packed(parts, path, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as opened:
        for name, data in parts.items():
            opened.writestr(name, data)
    return path


class Forgery:
    """An open run's archive, open for changes."""

    def __init__(self, path):
        self.parts, self.blocks = parts_of(path), []
        data = memoryview(self.parts[CHAIN])
        while data:
            end = LENGTH.size + LENGTH.unpack_from(data)[0]
            self.blocks.append(msgspec.msgpack.decode(data[LENGTH.size : end], type=Block))
            data = data[end:]

    def find(self, name, count):
        """The places of the block, receipt and log of the `count`th event of that name."""
        places = [
            (at, position, index)
            for at, block in enumerate(self.blocks)
            for position, receipt in enumerate(block.receipts)
            for index, (_, topics, data) in enumerate(rlp.decode(receipt[1:])[3])
            if len(topics) == 1 and decode_event(topics[0], data)[0] == name
        ]
        return places[count - 1]

    def edit(self, name, count, change):
        at, position, index = self.find(name, count)
        receipts = self.blocks[at].receipts
        fields = rlp.decode(receipts[position][1:])
        change(fields[3], index)
        receipts[position] = receipts[position][:1] + rlp.encode(fields)
        return self.number(at)

    def number(self, at):
        return json.loads(self.parts[INDEX])["first_block"] + at

    def rehash(self):
        """As a careful forger would: every root and hash fits again, up to a new head."""
        for at, block in enumerate(self.blocks):
            header = rlp.decode(block.header)
            header[0] = self.blocks[at - 1].hash if at else header[0]
            header[5] = evidence._root(block.receipts) if block.receipts else header[5]
            self.blocks[at] = Block(rlp.encode(header), block.receipts, block.transactions)
        head = {"head_hash": "0x" + self.blocks[-1].hash.hex()}
        self.parts[INDEX] = json.dumps(json.loads(self.parts[INDEX]) | head)

    def audit(self, folder, **options):
        records = map(msgspec.msgpack.encode, self.blocks)
        self.parts[CHAIN] = b"".join(LENGTH.pack(len(one)) + one for one in records)
        report = audit_archive(packed(self.parts, folder / "forged.zip"), scores=False, **options)
        assert report.result == "discrepancy"
        return report.findings


def flipping(place):
    def change(logs, index):
        data = bytearray(logs[index][2])
        data[place] ^= 1
        logs[index][2] = bytes(data)

    return change


ALTERATIONS = {  # Each in round 3.
    "a score": ("Agreed", 3, flipping(97), None),
    "a payout": ("Settled", 3, flipping(-33), "do not follow from the scores"),
    "a dropped event": ("PhaseOpened", 2 + 2 * 3, list.pop, None),
}


def test_an_archive_verifies_offline_and_holds_no_key(archive, open_run, tmp_path):
    model, page = tmp_path / "model.safetensors", tmp_path / "report.html"
    Federation.open(open_run).export(model, round=6)
    key = open_run / "federation.key"
    assert key.read_bytes()[:16] not in archive.read_bytes()
    keyless = audit_archive(archive, model)
    assert (keyless.result, keyless.model.round, keyless.checked["aggregates"]) == (
        "verified",
        6,
        0,
    )
    assert keyless.model == Federation.open(open_run).provenance(keyless.model.model)
    options = ("--archive", archive, "--federation-key", key, "--model", model, "--report", page)
    text = cli("audit", *options).stdout
    assert "80 payouts, 91 blobs, 10 aggregates, 50 score sheets" in text
    assert f"Head {keyless.head_hash}" in text
    for expected in (
        "Verified. The models",
        keyless.head_hash,
        "10 models are, bit for bit",
        "What any member",
    ):
        assert expected in page.read_text()


def test_kubo_imports_the_blobs(archive, open_run, kubo, tmp_path):
    (tmp_path / BLOCKS).write_bytes(parts_of(archive)[BLOCKS])
    assert kubo("dag", "import", tmp_path / BLOCKS).count(b"success") == 1 + 11 + 80
    kubo("repo", "gc")
    report = Federation.open(open_run, ipfs=kubo.url).audit(scores=False)
    assert (report.result, report.checked["aggregates"]) == ("verified", 10)


@pytest.mark.parametrize("kind", ["shard", "manifest"])
def test_an_altered_block_is_found(archive, open_run, tmp_path, kind):
    store, forgery = DiskStore(open_run / "blocks"), Forgery(archive)
    root = Cid.parse(Federation.open(open_run).round(3).updates[1].manifest)
    cid = root if kind == "manifest" else Manifest.decode(store.get(root)).shards[0]
    block = store.get(cid)
    forgery.parts[BLOCKS] = forgery.parts[BLOCKS].replace(
        block, block[:-1] + bytes([block[-1] ^ 1])
    )
    (finding,) = forgery.audit(tmp_path)
    assert (finding.round, finding.blob) == (3, str(root))
    assert f"block {cid} was altered" in finding.message


@pytest.mark.parametrize("kind", ALTERATIONS)
def test_an_altered_event_does_not_fit_its_header(archive, tmp_path, kind):
    forgery = Forgery(archive)
    number = forgery.edit(*ALTERATIONS[kind][:3])
    (finding,) = forgery.audit(tmp_path)
    assert finding.round == 3
    assert finding.message.startswith(f"block {number}: its receipts are not those")


@pytest.mark.parametrize("kind", ALTERATIONS)
def test_forging_the_headers_too_gives_another_head(archive, served_open, tmp_path, kind):
    forgery, cause = Forgery(archive), ALTERATIONS[kind][3]
    forgery.edit(*ALTERATIONS[kind][:3])
    forgery.rehash()
    head, *others = forgery.audit(tmp_path, rpc=served_open.chain)[::-1]
    assert "not the archive's" in head.message
    assert cause is None or any(one.round == 3 and cause in one.message for one in others)


@pytest.mark.parametrize("name", ["Admitted", "Joined", "Drawn", "Submitted", "Agreed", "Settled"])
def test_a_history_forged_without_an_event_contradicts_itself(archive, open_run, tmp_path, name):
    forgery = Forgery(archive)
    forgery.edit(name, 3, list.pop)
    forgery.rehash()
    assert forgery.audit(tmp_path, key=open_run / "federation.key")


def test_a_block_cannot_hide_its_events(archive, tmp_path):
    forgery = Forgery(archive)
    at, *_ = forgery.find("Settled", 3)
    forgery.blocks[at] = Block(forgery.blocks[at].header, [], [])
    (finding,) = forgery.audit(tmp_path)
    assert (finding.round, "altered, added or dropped" in finding.message) == (3, True)


def test_a_reordered_or_missing_round_is_found(archive, tmp_path):
    forgery = Forgery(archive)
    blocks = forgery.blocks
    third, fourth, fifth = (forgery.find("Settled", count)[0] + 1 for count in (2, 3, 4))
    forgery.blocks = blocks[:third] + blocks[fourth:fifth] + blocks[third:fourth] + blocks[fifth:]
    (finding,) = forgery.audit(tmp_path)
    place = f"block {forgery.number(third)}: block {forgery.number(fourth)} stands in its place"
    assert (finding.round, finding.message) == (3, place)
    forgery.blocks = blocks[:third]
    assert "not at the stated head" in forgery.audit(tmp_path)[0].message


def test_an_attested_model_that_is_not_the_aggregate_is_found(tmp_path):
    async def scenario():
        async with scripted(tmp_path, [1] * 4, rounds=1) as script:
            ledger, blobs, round_ = script.ledger, script.blobs, script.ledger.round
            first = await blobs.read_model(ledger.model)
            state = await blobs.read_state(ledger.model, first)
            for member in range(4):
                blob = blobs.seal_update(ledger, round_, member, bytes(8 + 2 * 10))
                blobs.keep(blob)
                await script.submit({member: blob.root.digest})
            await script.score({validator: [Score(9, 9)] * 4 for validator in range(4)})
            nudged = replace(first, tensors={k: v + 1e-3 for k, v in first.tensors.items()})
            record = blobs.seal_model(ledger.round, state._replace(model=nudged))
            await script.attest(record.cid.digest, record.digest)
            await write_archive(script.indexer, blobs.store, tmp_path / "task", tmp_path / "a.zip")
            return script, str(record.cid)

    script, root = asyncio.run(scenario())
    (finding,) = audit_archive(tmp_path / "a.zip", key=script.home.key()).findings
    assert (finding.kind, finding.round, finding.blob) == ("discrepancy", 1, root)
    assert "is not the aggregate" in finding.message
    assert [key.address in finding.message for key in script.keys] == [True, True, True, False]


def test_an_altered_task_is_found(archive, tmp_path):
    forgery = Forgery(archive)
    forgery.parts["task/task.py"] += b"\n"
    assert "'task.py' is not the charter's" in forgery.audit(tmp_path)[0].message


SHARING_TASK = f"""{TINY_TASK}
import os
if os.environ.get("TASK_RAN"):
    open(os.environ["TASK_RAN"], "w").close()

def load_shared(path):
    x = torch.randn(64, 4, generator=torch.Generator().manual_seed(2))
    return TensorDataset(x if path is None else -x, (x.sum(1) > 0).long())
"""


def test_code_runs_only_when_named_and_then_a_lying_validator_is_named(tmp_path, monkeypatch):
    task, run, ran = write_task(tmp_path / "task", SHARING_TASK), tmp_path / "run", tmp_path / "ran"
    report = devnet(run, "--task", task, "--peers", 5, "--rounds", 1, "--misbehave", "lie")
    Federation.open(run).archive(tmp_path / "a.zip")
    monkeypatch.setenv("TASK_RAN", str(ran))
    key = run / "federation.key"
    for unnamed in (audit_archive(tmp_path / "a.zip", key=key), Federation.open(run).audit()):
        assert (unnamed.result, ran.exists()) == ("verified", False)
        assert "give it as --task" in unnamed.not_proved[0]
    shutil.unpack_archive(tmp_path / "a.zip", tmp_path / "unpacked")
    named = audit_archive(tmp_path / "a.zip", key=key, task=tmp_path / "unpacked" / "task")
    assert (named.misreported, ran.exists()) == ([report["peers"][-1]["address"]], True)
    mistaken = audit_archive(tmp_path / "a.zip", key=key, task=task, data=tmp_path)
    assert (mistaken.result, mistaken.misreported) == ("unchecked", [])


def test_a_truncated_oversized_or_newer_archive_is_refused(archive, tmp_path):
    parts, path = parts_of(archive), tmp_path / "bad.zip"

    def refusal():
        with pytest.raises(FedledgerError) as caught:
            audit_archive(path)
        return str(caught.value)

    for size in (0, 100, archive.stat().st_size // 2, archive.stat().st_size - 10):
        path.write_bytes(archive.read_bytes()[:size])
        assert "is cut short, damaged, or not from" in refusal()
    assert "is cut short" in cli("audit", "--archive", path, status=2).stderr
    with path.open("wb") as sparse:
        sparse.truncate(2**40 + 1)
    assert "larger than 1 TiB" in refusal()
    with path.open("wb") as sparse:
        sparse.seek(2**31)
        sparse.write(b"PK\x05\x06" + bytes(8) + (2**31).to_bytes(4, "little") + bytes(6))
    assert "its list of files is larger" in refusal()
    for name, data, cause in (
        (BLOCKS, parts[BLOCKS][:-5], "its blocks are cut short"),
        (BLOCKS, parts[BLOCKS] + b"\xff\xff\xff\x7f", "larger than 1048612 bytes"),
        (CHAIN, b"\xff" * 4 + parts[CHAIN], "larger than 64 MiB"),
        (INDEX, b" " * 70_000, "larger than 65536 bytes"),
        (INDEX, parts[INDEX].replace(b'"version": 1', b'"version": 2'), "a newer fedledger"),
    ):
        packed(parts | {name: data}, path)
        assert cause in refusal()
    packed(parts | {BLOCKS: bytes(10**7)}, path, zipfile.ZIP_DEFLATED)
    assert "is compressed" in refusal()


def test_random_damage_is_found_refused_or_harmless(stored):
    whole, path = (stored / "archive.zip").read_bytes(), stored / "damaged.zip"
    key = stored / "run" / "federation.key"
    sound = audit_archive(stored / "archive.zip", key=key).checked

    @settings(max_examples=60)
    @given(st.integers(0, len(whole) - 1) | st.integers(-600, 300), st.integers(1, 255))
    def fuzz(place, mask):
        data = bytearray(whole)
        data[place] ^= mask
        path.write_bytes(data)
        try:
            report = audit_archive(path, key=key)
        except FedledgerError:
            return
        assert report.result != "verified" or report.checked == sound

    fuzz()


def test_nothing_is_overwritten_and_no_archive_is_left_incomplete(run_copy, tmp_path):
    federation, out = Federation.open(run_copy), tmp_path / "out"
    out.mkdir()
    (out / "mine").write_text("kept")
    with pytest.raises(FedledgerError, match="already exists and is kept"):
        federation.archive(out / "mine")
    with pytest.raises(FedledgerError, match="already exists and is kept"):
        federation.audit(report=out / "mine")
    DiskStore(run_copy / "blocks").path(Cid.parse(federation.round(2).model)).unlink()
    with pytest.raises(FedledgerError, match="would be incomplete"):
        federation.archive(out / "a.zip")
    assert [(path.name, path.read_text()) for path in out.iterdir()] == [("mine", "kept")]


def test_a_stored_run_and_its_archive_still_open_whole(stored):
    """Contract and charter 2, archive 1; one member attests falsely, and is outvoted on appeal."""
    federation, options = Federation.open(stored / "run"), {"task": stored / "run" / "task"}
    federation.export(stored / "model.safetensors")
    for report in (
        federation.audit(stored / "model.safetensors", **options),
        audit_archive(
            stored / "archive.zip", stored / "model.safetensors", key=federation.key(), **options
        ),
    ):
        assert (report.model.round, report.checked["aggregates"], report.misreported) == (2, 2, [])
        assert report.checked["score sheets"] > 6
        assert report.result == "verified"
        assert {"is not the aggregate" in line for line in report.incidents} == {True}
    assert any(round_.appealed_by for round_ in federation.rounds())
