"""Outgoing HTTP, for the overlay and for JSON-RPC."""

import ipaddress
from functools import lru_cache

import aiohttp
from yarl import URL


@lru_cache
def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def client_session(url: URL, timeout: float) -> aiohttp.ClientSession:
    """Honours HTTPS_PROXY, NO_PROXY and SSL_CERT_FILE. This machine is never proxied."""
    return aiohttp.ClientSession(
        trust_env=not is_loopback(url.host),
        timeout=aiohttp.ClientTimeout(total=timeout),
        middlewares=(_refuse_redirects,),
    )


async def _refuse_redirects(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    response = await handler(request)
    if 300 <= response.status < 400:
        response.close()
        raise aiohttp.ClientError(f"it redirects elsewhere (HTTP {response.status})")
    return response
