"""The curve arithmetic behind eth-keys, which eth-account and py-evm sign and recover with.

wallycore wraps libsecp256k1, which is about a hundred times as fast as eth-keys' own Python. It has
no build for Python 3.15 yet, so the latter is used there.
"""

import sys

from eth_keys.backends.native.main import NativeECCBackend
from eth_keys.datatypes import PrivateKey, PublicKey, Signature
from eth_keys.exceptions import BadSignature

if sys.version_info >= (3, 15):
    Backend = NativeECCBackend
else:
    import wallycore

    _RECOVERY_OFFSET = 31
    """wallycore puts the recovery id first, plus this; Ethereum puts it last."""

    class Backend(NativeECCBackend):
        def ecdsa_sign(self, msg_hash: bytes, private_key: PrivateKey) -> Signature:
            flags = wallycore.EC_FLAG_ECDSA | wallycore.EC_FLAG_RECOVERABLE
            signed = wallycore.ec_sig_from_bytes(private_key.to_bytes(), msg_hash, flags)
            return Signature(bytes([*signed[1:], signed[0] - _RECOVERY_OFFSET]), backend=self)

        def ecdsa_recover(self, msg_hash: bytes, signature: Signature) -> PublicKey:
            signed = bytes([signature.v + _RECOVERY_OFFSET]) + signature.to_bytes()[:64]
            try:
                return self._public_key(wallycore.ec_sig_to_public_key(msg_hash, signed))
            except ValueError, RuntimeError:
                raise BadSignature("no key gives this signature") from None

        def private_key_to_public_key(self, private_key: PrivateKey) -> PublicKey:
            return self._public_key(
                wallycore.ec_public_key_from_private_key(private_key.to_bytes())
            )

        def _public_key(self, compressed: bytes) -> PublicKey:
            return PublicKey(bytes(wallycore.ec_public_key_decompress(compressed)[1:]), self)


BACKEND = Backend()
