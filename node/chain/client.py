"""A web3 connection to one Ethereum node, whose failures become fedledger's errors."""

import asyncio
import itertools
import json
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, Self, override

import aiohttp
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry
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
RATE_LIMIT_SECONDS = 120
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
        self.chain_id, self._resume_at = 0, 0.0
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

    async def receipts(self, number: int) -> list[dict[str, Any]]:
        """Of a block, as the node gave them."""
        try:
            return list(await self.request("eth_getBlockReceipts", hex(number)))
        except RefusedError:  # Hardhat and older nodes do not have it.
            block = await self.request("eth_getBlockByNumber", hex(number), False)
            ask = partial(self.request, "eth_getTransactionReceipt")
            return [await ask(digest) for digest in block["transactions"]]

    async def post(self, body: bytes) -> tuple[int, bytes]:
        """One HTTP exchange: the status and the answer. While the provider limits the rate, every
        request waits as long as it asks."""
        headers, began = {"Content-Type": "application/json"}, time.monotonic()
        while True:
            if (pause := self._resume_at - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            async with self._session.post(self.url, data=body, headers=headers) as response:
                answer, waited = await response.read(), time.monotonic() - began
            if response.status != 429:
                return response.status, answer
            pause = min(0.25 + waited, 10)
            with suppress(InvalidHeader):
                pause = max(
                    Retry().parse_retry_after(response.headers.get("Retry-After", "")), 0.25
                )
            if waited + pause > RATE_LIMIT_SECONDS and not self.patient:
                raise ChainError(
                    f"{self.name} limits the rate of requests (HTTP 429) for more than "
                    f"{RATE_LIMIT_SECONDS} s; try again later, or use another --rpc"
                )
            log.log(logging.WARNING if pause >= 5 else logging.DEBUG, "HTTP 429 from %s", self.name)
            self._resume_at = max(self._resume_at, time.monotonic() + pause)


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
        if b'"jsonrpc"' not in answer:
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
