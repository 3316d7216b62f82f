from dataclasses import replace
from itertools import pairwise

import dag_cbor
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from multiformats import CID, multihash

from p2p.cid import BLAKE3, DAG_CBOR, MAX_BLOCK_BYTES, RAW, Cid
from p2p.errors import BlockAlteredError, BlockMissingError, MalformedError, StoreError
from p2p.kubo import KuboStore
from p2p.manifest import SHARD_BYTES, Manifest, seal, sealed_blocks
from p2p.store import DiskStore
from p2p.stream import Stream
from support import free_port

KEY = bytes(range(64))
HEADER = {"kind": "update", "round": 3}
LARGE = bytes(range(256)) * 10_000
headers = st.dictionaries(
    st.text(max_size=8), st.text() | st.integers(0, 2**63) | st.binary(), max_size=4
)


def opened(blob, part, key=KEY):
    manifest = Manifest.decode(blob.blocks[blob.root])
    shards = enumerate(manifest.parts[part])
    return b"".join(manifest.unseal(key, part, index, blob.blocks[cid]) for index, cid in shards)


@given(st.binary(), st.sampled_from([RAW, DAG_CBOR]))
def test_cids_are_those_of_multiformats(data, codec):
    ours, theirs = Cid.of(data, codec), CID("base32", 1, codec, multihash.digest(data, "sha2-256"))
    assert (str(ours), bytes(ours)) == (str(theirs), bytes(theirs))
    assert Cid.parse(str(ours)) == Cid.parse(str(ours).upper()) == ours


@given(headers, st.binary())
def test_a_blob_opens_to_what_was_sealed_and_its_manifest_is_dag_cbor(header, data):
    blob = seal(KEY, header, {"part": [data]})
    assert opened(blob, "part") == data
    assert dag_cbor.encode(dag_cbor.decode(blob.blocks[blob.root])) == blob.blocks[blob.root]


@given(st.integers(0, 200), st.integers(0, 3), st.binary(max_size=3))
def test_a_damaged_manifest_is_refused_or_is_exactly_another_manifest(start, length, patch):
    blob = seal(KEY, HEADER, {"a": [b"x"], "b": [b"y"]})
    block = bytearray(blob.blocks[blob.root])
    block[start : start + length] = patch
    try:
        manifest = Manifest.decode(bytes(block))
    except MalformedError:
        return
    assert manifest.encode() == block


@pytest.mark.parametrize("block", [b"", b"\x81" * 100_000, b"\x9b" + b"\xff" * 8, b"\x00"])
def test_nested_or_endless_cbor_is_not_a_manifest(block):
    with pytest.raises(MalformedError):
        Manifest.decode(block)


@settings(max_examples=20)
@given(st.lists(st.integers(0, 2 * SHARD_BYTES) | st.just(SHARD_BYTES), min_size=2, max_size=5))
def test_how_a_part_is_chunked_or_read_changes_nothing(cuts):
    ends = [0, *sorted(cuts), len(LARGE)]
    blob = seal(KEY, HEADER, {"part": [LARGE[start:stop] for start, stop in pairwise(ends)]})
    assert blob.root == seal(KEY, HEADER, {"part": [LARGE]}).root
    stream = Stream(len(LARGE), lambda index: LARGE[index * SHARD_BYTES :][:SHARD_BYTES])
    assert all(stream[start:stop] == LARGE[start:stop] for start, stop in pairwise(cuts))


def test_shards_fit_a_block_hide_the_data_and_are_bound_to_their_place():
    blob = seal(KEY, HEADER, {"part": [LARGE]})
    manifest = Manifest.decode(blob.blocks[blob.root])
    shards = [blob.blocks[cid] for cid in manifest.shards]
    assert [len(shard) for shard in shards[:2]] == [MAX_BLOCK_BYTES] * 2
    assert not any(LARGE[:32] in shard for shard in shards)
    assert opened(blob, "part") == LARGE
    for attempt in (
        lambda: manifest.unseal(KEY, "part", 0, shards[1]),
        lambda: replace(manifest, header=HEADER | {"round": 4}).unseal(KEY, "part", 0, shards[0]),
        lambda: manifest.unseal(KEY[::-1], "part", 0, shards[0]),
        lambda: manifest.expect(HEADER | {"round": 4}, {"part": len(LARGE)}),
        lambda: manifest.expect(HEADER, {"part": SHARD_BYTES}),
    ):
        with pytest.raises(MalformedError):
            attempt()


def test_no_nonce_serves_two_plaintexts_or_two_places():
    def nonces(header, data):
        blob = seal(KEY, header, {"a": [data], "b": [data]})
        joined = b"".join(Manifest.decode(blob.blocks[blob.root]).nonces.values())
        return [joined[at : at + 12] for at in range(0, len(joined), 12)]

    same, other = bytes(2 * SHARD_BYTES), b"\1" * 2 * SHARD_BYTES
    found = [*nonces(HEADER, same), *nonces(HEADER, other), *nonces({"round": 4}, same)]
    assert len(set(found)) == len(found) == 12


def test_a_manifest_has_the_hash_and_the_nonces_of_its_version():
    old, new = (
        Manifest.decode([*sealed_blocks(KEY, HEADER, {"a": [b"x"]}, version)][-1][1])
        for version in (1, 2)
    )
    assert (old.nonces, new.shards[0].hash) == (None, BLAKE3)
    for nonces in (None, {}, {"a": bytes(11)}, {"a": "twelve chars"}, {**new.nonces, "b": b""}):
        with pytest.raises(MalformedError):
            Manifest.decode(replace(new, nonces=nonces).encode())
    with pytest.raises(MalformedError):
        Manifest.decode(replace(old, nonces=new.nonces).encode())


def test_the_disk_store_tells_missing_from_altered(tmp_path):
    store, cid = DiskStore(tmp_path), Cid.of(b"block")
    with pytest.raises(BlockMissingError):
        store.get(cid)
    store.put(cid, b"block")
    assert store.get(cid) == b"block"
    store.path(cid).write_bytes(b"blocK")
    with pytest.raises(BlockAlteredError):
        store.get(cid)


def test_kubo_agrees_on_cids_and_keeps_pinned_blobs_through_gc(kubo):
    store = KuboStore(kubo.url)
    pinned, loose = seal(KEY, HEADER, {"part": [LARGE]}), seal(KEY, HEADER, {"part": [b"loose"]})
    for cid, block in {**pinned.blocks, **loose.blocks}.items():
        store.put(cid, block)
    store.pin(pinned.root)
    kubo("repo", "gc")
    assert {*kubo("refs", str(pinned.root)).decode().split(), str(pinned.root)} == {
        *map(str, pinned.blocks)
    }
    assert {cid: store.get(cid) for cid in pinned.blocks} == pinned.blocks
    with pytest.raises(BlockMissingError):
        store.get(loose.root)


def test_a_kubo_on_this_machine_is_not_reached_through_the_proxy(kubo, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{free_port()}")
    store = KuboStore(kubo.url)
    store.put(Cid.of(b"block"), b"block")
    assert store.get(Cid.of(b"block")) == b"block"


def test_a_dead_kubo_is_named():
    with pytest.raises(StoreError, match="ipfs daemon"):
        KuboStore(f"http://127.0.0.1:{free_port()}")
