"""Every decoder of others' bytes, fuzzed: it gives a value or a fedledger error, and quickly."""

import tracemalloc
from contextlib import suppress

import cbor2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from devnet.misbehave import assign
from devnet.partition import Partition
from fedledger.errors import FedledgerError
from incentives.scores import Refusal, Score, decode_marks, encode_scores
from node.chain.locator import Locator
from node.config.settings import Settings
from node.export.model_file import model_bytes, model_digest
from node.identity.keys import Key, read_card
from node.learning.aggregation.aggregate import first_model
from node.learning.model import codec, memory
from node.learning.model.schema import Schema, TensorSpec
from node.lifecycle.invite import Invite
from node.storage.charter import Charter
from node.storage.home import Home
from p2p import wire
from p2p.cid import MAX_BLOCK_BYTES, Cid
from p2p.errors import MalformedError
from p2p.manifest import Manifest, seal

SCHEMA = Schema(
    tensors=[
        TensorSpec(name="w", dtype="float32", shape=(2, 4), role="parameter"),
        TensorSpec(name="n", dtype="float16", shape=(2,), role="buffer"),
    ]
)
BASE = {"w": np.zeros((2, 4), np.float32), "n": np.ones(2, np.float16)}
UPDATE = codec.encode_update(SCHEMA, BASE, {**BASE, "w": np.eye(2, 4, dtype=np.float32)})
PARTS = {
    name: b"".join(chunks)
    for name, chunks in codec.encode_model(SCHEMA, first_model(SCHEMA, BASE)).items()
}
BLOB = seal(bytes(64), {"kind": "update", "round": 3}, {"update": [UPDATE]})
NOTHING = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
CHARTER = Charter(
    files={}, seed=1, model=SCHEMA, frozen_digest=NOTHING, key_digest="", settings=Settings()
)
LOCATOR = Locator(chain_id=1, address="0x" + "11" * 20, block=5)


def text(decode):
    return lambda data: decode(data.decode("latin-1"))


def in_file(path, write, read):
    def decode(data):
        path.write_bytes(data)
        return read(path)

    write(path)
    return path.read_bytes(), decode


DECODERS = {
    "want": (wire.encode(wire.Want(7, bytes(BLOB.root), ["a", "b"])), wire.decode),
    "announcement": (wire.encode(wire.Announcement("holds", "a", 1, ["b"], b"s")), wire.decode),
    "letter": (wire.encode(wire.Letter(7, b"payload", ["a", "b"])), wire.decode),
    "block": (wire.encode(wire.Block(1, b"data")), wire.decode),
    "manifest": (BLOB.blocks[BLOB.root], Manifest.decode),
    "cid": (bytes(BLOB.root), Cid.from_bytes),
    "cid text": (str(BLOB.root).encode(), text(Cid.parse)),
    "update": (UPDATE, lambda data: codec.decode_update(SCHEMA, BASE, data).sketch()),
    "model": (PARTS["model"], lambda data: codec.decode_model(SCHEMA, data)),
    "momentum": (PARTS["momentum"], lambda data: codec.decode_momentum(SCHEMA, data)),
    "memory": (bytes(16), lambda data: memory.recall(SCHEMA, data)),
    # The contract sees to it that a sheet has four bytes an update.
    "sheet": (
        encode_scores([Score(1, -1), Refusal.STALE, None]),
        lambda data: decode_marks(data[len(data) % 4 :]),
    ),
    "charter": (CHARTER.encode(), Charter.decode),
    "card": (Key(b"\x01" * 32).card.encode(), text(read_card)),
    "misbehave": (b"replay:0.5=2, lie", text(lambda given: assign(given, 8))),
    "partition": (b"dirichlet:0.5", text(Partition.parse)),
}
FILES = {
    "invite": (Invite(1, LOCATOR.model_dump(), "0x", b"sealed").write, Invite.read),
    "federation.json": (
        lambda path: Home(path.parent).save_locator(LOCATOR),
        lambda path: Home(path.parent).locator(),
    ),
    "model file": (
        lambda path: path.write_bytes(model_bytes(CHARTER, BASE, {})),
        lambda path: model_digest(path, CHARTER),
    ),
}
LENGTHS = [b"\xdd\x7f\xff\xff\xff", b"\xc6\x7f\xff\xff\xff", b"\x9b" + b"\x0f" * 8, b"[" * 5000]
edits = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 8), st.binary(max_size=8) | st.sampled_from(LENGTHS)),
    min_size=1,
    max_size=3,
)


@pytest.mark.parametrize("name", [*DECODERS, *FILES])
def test_damaged_input_is_decoded_or_refused_in_little_memory(name, tmp_path):
    sample, decode = DECODERS.get(name) or in_file(tmp_path / name, *FILES[name])
    decode(sample)

    @settings(max_examples=200)
    @given(edits)
    def fuzz(chosen):
        data = bytearray(sample)
        for place, length, patch in chosen:
            start = int(place * len(data))
            data[start : start + length] = patch
        tracemalloc.start()
        try:
            with suppress(FedledgerError):
                decode(bytes(data))
            assert tracemalloc.get_traced_memory()[1] < 4 * MAX_BLOCK_BYTES
        finally:
            tracemalloc.stop()

    fuzz()


def test_a_manifests_other_tags_are_refused_without_being_decoded(monkeypatch):
    decoded = []
    monkeypatch.setattr("fractions.math.gcd", lambda *pair: decoded.append(pair) or 1)
    block = cbor2.dumps({"v": 1, "header": cbor2.CBORTag(30, [6, 4]), "parts": {}})
    with pytest.raises(MalformedError):
        Manifest.decode(block)
    assert decoded == []
    cbor2.loads(block)
    assert decoded == [(6, 4)]


@pytest.mark.parametrize("decode", [wire.decode, Manifest.decode, Charter.decode])
@pytest.mark.parametrize("opening", [b"\x91", b"\x81", b"["])
def test_deep_nesting_is_refused(decode, opening):
    with pytest.raises(MalformedError):
        decode(opening * MAX_BLOCK_BYTES)
