"""Ethereum JSON-RPC over HTTP."""

import logging
from typing import Any, Self

import aiohttp
import msgspec
import tenacity
from yarl import URL

from node.errors import ChainError, ConfigError, UnreachableError
from p2p.http import client_session, is_loopback

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 60
DEVELOPMENT_CHAIN_IDS = (1337, 31337)


class RefusedError(ChainError):
    """The node answered with an error object."""

    def __init__(self, message: str, data: object = None) -> None:
        super().__init__(message)
        self.data = data


class Rpc:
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

    async def __aenter__(self) -> Self:
        self._session = client_session(self.url, TIMEOUT_SECONDS)
        try:
            self.chain_id = await self.number("eth_chainId")
        except BaseException:
            await self._session.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    @property
    def is_development(self) -> bool:
        return is_loopback(self.url.host) and self.chain_id in DEVELOPMENT_CHAIN_IDS

    async def __call__(self, method: str, *params: object) -> Any:
        try:
            return await self._post(method, params)  # Setting up retries costs as much as a call.
        except UnreachableError:
            if not self.patient:
                raise
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(UnreachableError),
            wait=tenacity.wait_exponential(0.25, max=4),
            before_sleep=_report_outage,
            reraise=True,
        )
        return await retrying(self._post, method, params)

    async def number(self, method: str, *params: object) -> int:
        return int(await self(method, *params), 16)

    async def block(self, tag: int | str, transactions: bool = False) -> dict[str, Any]:
        block: dict[str, Any] | None = await self(
            "eth_getBlockByNumber", block_tag(tag), transactions
        )
        if block is None:
            raise ChainError(f"the node at {self.name} has no block {tag}")
        return block

    async def exchange(self, body: bytes) -> tuple[int, bytes]:
        headers = {"Content-Type": "application/json"}
        async with self._session.post(self.url, data=body, headers=headers) as response:
            return response.status, await response.read()

    async def _post(self, method: str, params: object) -> Any:
        body = msgspec.json.encode({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        cure = "check --rpc and that the node is running"
        try:
            status, text = await self.exchange(body)
        except (OSError, aiohttp.ClientError) as error:
            reason = getattr(error, "os_error", None) or type(error).__name__
            raise UnreachableError(f"no answer from {self.name} ({reason}); {cure}") from None
        try:
            answer = msgspec.json.decode(text, type=dict)
        except msgspec.DecodeError:
            answer = {}
        if status == 429 or not (answer.get("error") or "result" in answer):
            raise UnreachableError(f"{self.name} gave HTTP {status}, not JSON-RPC; {cure}")
        if problem := answer.get("error"):
            details = problem if isinstance(problem, dict) else {"message": problem}
            message = f"{self.name} refused {method}: {details.get('message')}"
            raise RefusedError(message, details.get("data"))
        return answer["result"]


def block_tag(block: int | str) -> str:
    return hex(block) if isinstance(block, int) else block


def unhex(text: str) -> bytes:
    return bytes.fromhex(text.removeprefix("0x"))


def _report_outage(state: tenacity.RetryCallState) -> None:
    if state.outcome and state.attempt_number % 30 == 1:
        log.warning("%s; waiting for it", state.outcome.exception())
