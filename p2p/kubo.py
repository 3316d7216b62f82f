"""The block store on a Kubo node's RPC API."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import ipfshttpclient
from ipfshttpclient import exceptions
from yarl import URL

from p2p.cid import BLAKE3, DAG_CBOR, Cid
from p2p.errors import BlockAlteredError, BlockMissingError, StoreError
from p2p.http import is_loopback
from p2p.store import checked

TIMEOUT_SECONDS = 60
API = "/api/v0"

# ipfshttpclient passes urllib3 an argument that it no longer needs.
warnings.filterwarnings("ignore", "The 'strict' parameter", module="urllib3")


class KuboStore:
    is_remote = True

    def __init__(self, address: str, search_seconds: float = 0) -> None:
        """`address` is a URL or a multiaddr. With `search_seconds`, a block that the node lacks
        is looked for on the IPFS network for that long."""
        try:
            url = URL() if address.startswith("/") else URL(address)
            self._name = str(url.origin()) if url else address
            protocol = "ip6" if ":" in (url.host or "") else "dns"
            self._client = ipfshttpclient.Client(  # connect() refuses every current Kubo.
                f"/{protocol}/{url.host}/tcp/{url.port}/{url.scheme}" if url else address,
                base=f"{url.path.rstrip('/').removesuffix(API)}{API}".lstrip("/"),
                auth=(url.user, url.password or "") if url.user else None,
                timeout=TIMEOUT_SECONDS + search_seconds,
            )
        except ValueError, exceptions.AddressError:
            raise StoreError("--ipfs takes Kubo's API, like http://127.0.0.1:5001") from None
        if is_loopback(url.host if url else address.split("/")[2]):
            # The client has no public way to keep a local address away from HTTP_PROXY.
            self._client._client._session_props["trust_env"] = False
        self._lookup = {"timeout": f"{search_seconds}s"} if search_seconds else {"offline": "true"}
        with self._explained():
            self._client.version()

    def put(self, cid: Cid, block: bytes) -> None:
        codec = "dag-cbor" if cid.codec == DAG_CBOR else "raw"
        with self._explained():
            options = {"cid-codec": codec, "mhtype": "blake3" if cid.hash == BLAKE3 else "sha2-256"}
            stored = self._client.block.put(io.BytesIO(block), opts=options)["Key"]
        if stored != str(cid):
            raise StoreError(f"Kubo at {self._name} stored block {cid} as {stored}")

    def get(self, cid: Cid) -> bytes:
        with self._explained():
            try:
                return checked(cid, self._client.block.get(str(cid), opts=dict(self._lookup)))
            except exceptions.ErrorResponse as error:
                if "different hash" in str(error):
                    raise BlockAlteredError(f"block {cid} was altered in Kubo's store") from None
                if any(sign in str(error) for sign in ("not found", "could not find", "deadline")):
                    raise BlockMissingError(f"Kubo at {self._name} has no block {cid}") from None
                raise

    def pin(self, root: Cid) -> None:
        with self._explained():
            self._client.pin.add(str(root), recursive=True, opts={"offline": "true"})

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except exceptions.ErrorResponse as error:
            raise StoreError(f"Kubo at {self._name} refused: {error}") from None
        except exceptions.Error as error:
            answer = getattr(getattr(error, "original", None), "response", None)
            if (status := getattr(answer, "status_code", None)) in (401, 403):
                raise StoreError(
                    f"Kubo at {self._name} denies access (HTTP {status}); give its user and "
                    "password in --ipfs, or allow this machine in its API settings"
                ) from None
            raise StoreError(
                f"no Kubo API answers at {self._name} ({type(error).__name__}); "
                "start `ipfs daemon`, or correct --ipfs"
            ) from None
