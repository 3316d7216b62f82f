"""The quick secp256k1 backend against eth-keys' own."""

import pickle

from eth_keys.backends import NativeECCBackend
from eth_keys.datatypes import PrivateKey
from hypothesis import given, settings
from hypothesis import strategies as st

from fedledger import Key
from node.identity.keys import signer_of
from node.identity.secp256k1 import BACKEND

WORDS = st.binary(min_size=32, max_size=32)


@settings(max_examples=20)
@given(st.integers(1, 2**255), WORDS)
def test_both_backends_give_the_same_keys_and_signatures(number, digest):
    ours, theirs = (PrivateKey(number.to_bytes(32), one) for one in (BACKEND, NativeECCBackend()))
    signature = ours.sign_msg_hash(digest)
    assert signature.to_bytes() == theirs.sign_msg_hash(digest).to_bytes()
    assert ours.public_key == theirs.public_key == BACKEND.ecdsa_recover(digest, signature)


@given(
    st.binary(max_size=65) | st.tuples(WORDS, WORDS, st.sampled_from([b"\0", b"\1"])).map(b"".join)
)
def test_any_bytes_are_a_strangers_signature_or_nobodys(signature):
    key = Key(b"\1" * 32)
    assert signer_of(b"text", signature) != key.address == signer_of(b"text", key.sign(b"text"))


def test_a_key_can_be_pickled_after_it_has_signed():
    key = Key.generate()
    card = key.card
    assert pickle.loads(pickle.dumps(key)).card == card
