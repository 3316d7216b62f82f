"""A web3 connection to one Ethereum node, whose failures become fedledger's errors."""

import asyncio
import itertools
import json
import logging
from collections.abc import Awaitable, Callable
from typing import Any, Self, override

import aiohttp
from web3 import AsyncHTTPProvider, AsyncWeb3
from web3.exceptions import BadResponseFormat, BlockNotFound, TransactionNotFound, Web3RPCError
from web3.manager import RequestManager
from web3.providers.rpc.utils import REQUEST_RETRY_ALLOWLIST, ExceptionRetryConfiguration
from web3.types import BlockData, BlockIdentifier, RPCEndpoint, RPCResponse
from yarl import URL

from node.chain.artifacts import CODEC
from node.errors import ChainError, ConfigError, RefusedError, UnreachableError
from p2p.http import client_session, is_loopback

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 60
OUTAGE_PAUSE_SECONDS = 1
DEVELOPMENT_CHAIN_IDS = (1337, 31337)

_CURE = "check --rpc and that the node is running"
_RETRIES = ExceptionRetryConfiguration(
    [UnreachableError], 3, method_allowlist=[*REQUEST_RETRY_ALLOWLIST, "eth_getBlockReceipts"]
)


class Client:
    def __init__(self, url: str, patient: bool = False) -> None:
        try:
            self.url = URL(url)
            if self.url.scheme not in ("http", "https") or not self.url.host:
                raise ValueError(url)
        except ValueError:
            raise ConfigError("--rpc takes an HTTP address, like http://127.0.0.1:8545") from None
        self.name = str(self.url.origin())
        """For messages: a provider's path and query hold its API key."""
        self.patient = patient
        """Wait out an outage instead of raising."""
        self.chain_id = 0
        # No middleware: callers give nonce, gas and fees themselves, and use no ENS names.
        self._web3 = _Web3(_Provider(self), middleware=[])
        self._web3.codec = CODEC
        self.eth = self._web3.eth

    async def __aenter__(self) -> Self:
        self._session = client_session(self.url, TIMEOUT_SECONDS)
        try:
            self.chain_id = await self.eth.chain_id
        except BaseException:
            await self._session.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    @property
    def is_development(self) -> bool:
        return is_loopback(self.url.host) and self.chain_id in DEVELOPMENT_CHAIN_IDS

    async def request(self, method: str, *params: object) -> Any:
        """Any method, with its result as the node gave it."""
        return await self._web3.manager.coro_request(RPCEndpoint(method), params)

    async def block(self, tag: BlockIdentifier, transactions: bool = False) -> BlockData:
        try:
            return await self.eth.get_block(tag, transactions)
        except BlockNotFound:
            raise ChainError(f"the node at {self.name} has no block {tag!r}") from None

    async def post(self, body: bytes) -> tuple[int, bytes]:
        """One HTTP exchange: the status and the answer."""
        headers = {"Content-Type": "application/json"}
        async with self._session.post(self.url, data=body, headers=headers) as response:
            return response.status, await response.read()


class _Transport:
    """Stands in for web3's session manager, which hands every request to a thread for a lock,
    and drops the JSON-RPC error that some providers send with HTTP 400."""

    def __init__(self, name: str, post: Callable[[bytes], Awaitable[tuple[int, bytes]]]) -> None:
        self._name, self._post = name, post

    async def async_make_post_request(self, _: str, body: bytes, **__: object) -> bytes:
        try:
            status, answer = await self._post(body)
        except (OSError, aiohttp.ClientError) as error:
            reason = getattr(error, "os_error", None) or type(error).__name__
            raise UnreachableError(f"no answer from {self._name} ({reason}); {_CURE}") from None
        if status == 429 or b'"jsonrpc"' not in answer:
            raise UnreachableError(f"{self._name} gave HTTP {status}, not JSON-RPC; {_CURE}")
        return answer


class _Provider(AsyncHTTPProvider):
    # A contract must not be able to make this machine fetch a URL (EIP-3668).
    global_ccip_read_enabled = False

    def __init__(self, client: Client) -> None:
        super().__init__(client.name, exception_retry_configuration=_RETRIES)
        self._client = client
        self._request_session_manager = _Transport(client.name, client.post)  # type: ignore[assignment]

    @override
    def __str__(self) -> str:
        return self._client.name

    @override
    async def make_request(self, method: RPCEndpoint, params: Any) -> RPCResponse:
        failures = itertools.count()
        while True:
            try:
                return await super().make_request(method, params)
            except UnreachableError as error:
                if not self._client.patient:
                    raise
                if next(failures) % 100 == 0:
                    log.warning("%s; waiting for it", error)
            await asyncio.sleep(OUTAGE_PAUSE_SECONDS)


class _Manager(RequestManager):
    @override
    async def coro_request(self, method: Any, *arguments: Any, **options: Any) -> Any:
        """Reverts and missing transactions stay web3's own errors, for the callers that ask."""
        name = str(self.provider)
        try:
            return await super().coro_request(method, *arguments, **options)
        except TransactionNotFound:
            raise
        except Web3RPCError as error:
            reason = error.rpc_response["error"]["message"] if error.rpc_response else error
            raise RefusedError(f"{name} refused {method}: {reason}") from None
        except BadResponseFormat, json.JSONDecodeError, UnicodeDecodeError:
            raise UnreachableError(f"{name} did not answer in JSON-RPC; {_CURE}") from None


class _Web3(AsyncWeb3[_Provider]):
    RequestManager = _Manager
