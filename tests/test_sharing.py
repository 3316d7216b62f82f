"""Additive shares, their inner products, and how a model lies in the shared vector."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from node.learning.model.schema import CHUNK, Schema, TensorSpec
from node.secure.sections import Declared, Section, quantised, with_buffers
from node.secure.sharing import (
    DITHER,
    Masked,
    Probe,
    Share,
    SketchProbes,
    agreed_seed,
    inner_products,
    is_usable,
    pieces_in,
    public_key,
    signed_sums,
)

SEEDS = [bytes([n]) * 32 for n in range(3)]


def whole(vector, sections):
    return np.concatenate([vector[piece] for piece in pieces_in(sections)]).view(np.int64)


@given(st.integers(0, 99), st.sampled_from([1, 7, CHUNK, CHUNK + 3]), st.integers(1, 9))
def test_shares_add_up_to_the_vector_and_to_its_inner_products(seed, first, second):
    random, sections = np.random.default_rng(seed), [slice(0, first), slice(first, first + second)]
    secret, levels = random.integers(-(2**20), 2**20, (2, first + second))
    shares = [Share(SEEDS[:1], [Masked(secret, SEEDS)]), Share(SEEDS[1:2]), Share(SEEDS[2:])]
    assert (whole(Share((), shares), sections) == secret).all()
    probes = [Probe(section, levels, b"d" * 32) for section in sections]
    dithered = [whole(probe, [probe.section]) for probe in probes]
    assert np.abs(np.concatenate(dithered) - levels).max() <= DITHER
    expected = [int(secret[span] @ own) for span, own in zip(sections, dithered, strict=True)]
    assert signed_sums(inner_products(shares, probes)) == expected


@given(st.integers(0, 99), st.sampled_from([5, CHUNK, 2 * CHUNK + 3]))
def test_a_probe_of_the_sketch_is_one_of_the_vector_repeated_under_the_signs(seed, size):
    random, width = np.random.default_rng(seed), min(size, CHUNK)
    secret, signs = random.integers(-(2**20), 2**20, size), random.choice(np.int8([-1, 1]), size)
    shares = [Share(SEEDS[:1], [Masked(secret, SEEDS)]), Share(SEEDS[1:2]), Share(SEEDS[2:])]
    narrow = Probe(slice(0, width), random.integers(-(2**14), 2**14, width), b"d" * 32)
    rows = inner_products(
        shares, [Probe(slice(0, size), secret, b"e" * 32)], SketchProbes(signs, [narrow])
    )
    assert signed_sums(rows)[1] == secret @ (
        np.resize(whole(narrow, [narrow.section]), size) * signs
    )


def test_a_sum_of_no_shares_is_zero():
    """An author meets one if no validator has a usable key."""
    assert Share()[0:3].tolist() == [0, 0, 0]


def test_no_two_pieces_have_the_same_mask():
    mask = whole(Share(SEEDS[:1]), [slice(0, 2 * CHUNK + 5), slice(2 * CHUNK + 5, 3 * CHUNK)])
    assert len(np.unique(mask)) == 3 * CHUNK


def test_dither_finds_changes_that_a_known_probe_would_miss():
    """Where the gradient is zero, and at 2⁶³, which every even level cancels."""
    for size, least in ((1, 198), (2**63, 80)):
        change, levels = np.array([0, size, 0], np.uint64), np.array([8, 0, 2])
        probes = [Probe(slice(0, 3), levels, bytes([n]) * 32) for n in range(200)]
        assert np.count_nonzero(inner_products([change], probes)) >= least


def test_a_copied_key_gives_another_seed_and_a_weak_one_is_refused():
    author, holder = SEEDS[1:]
    seed = agreed_seed(author, public_key(holder), b"author 1")
    assert seed == agreed_seed(holder, public_key(author), b"author 1")
    assert seed != agreed_seed(holder, public_key(author), b"author 2")
    assert is_usable(public_key(author))
    assert not any(map(is_usable, (b"", bytes(32), (1).to_bytes(32, "little"))))


@given(st.binary(min_size=32, max_size=32), st.floats(1e-20, 1e20))
def test_declared_norms_are_coarse_and_any_word_reads_as_finite(word, norm):
    assert all(0 <= value < np.inf for value in Declared.decode(word)[:4])
    read = Declared.decode(Declared(norm, 0, 0, 0).encode())
    assert read[:3] == (pytest.approx(norm, rel=0.045), 0, 0)
    assert Declared(1.01, 0, 0, 0).encode() == Declared(0.99, 0, 0, 0).encode()


def test_the_mean_of_buffers_keeps_masks_whole_counts_and_positive_variances():
    base = {
        "w": np.zeros(1, np.float32),
        "count": np.array([3]),
        "mask": np.array([-np.inf, 1], np.float32),
        "running_var": np.array([2, 2], np.float32),
    }
    roles = ("parameter", "buffer", "buffer", "buffer")
    specs = [
        TensorSpec(name=name, dtype=one.dtype.name, shape=one.shape, role=role)
        for (name, one), role in zip(base.items(), roles, strict=True)
    ]
    schema = Schema(tensors=tuple(specs))
    changes = {Section.BUFFERS: np.float32([5, 1, -9, 0.5]), Section.COUNTERS: np.float32([1.8])}
    buffers = with_buffers(schema, base, quantised(schema, np.float32([1])), changes).buffers
    assert {name: one.tolist() for name, one in buffers.items()} == {
        "count": [5],
        "mask": [-np.inf, 2],
        "running_var": [pytest.approx(0.002), 2.5],
    }
