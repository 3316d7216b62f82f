"""Keeps a peer's links up: listens, dials, and heals around members that are down."""

import asyncio
import ipaddress
import logging
import socket
import ssl
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress

import aiohttp
from aiohttp import web
from yarl import URL

from p2p import wire
from p2p.errors import MalformedError
from p2p.gossip import Gossip
from p2p.http import client_session
from p2p.link import HANDSHAKE_SECONDS, Identity, Link, Serve, Socket, receive
from p2p.post import Post
from p2p.topology import VISITORS, plan_for
from p2p.visits import Visits

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 20
FAILURES_TO_DOWN = 4
MAX_REDIAL_SECONDS = 5
BAN_SECONDS = 600
MAX_GUESTS = 8
MAX_HANDSHAKES, MAX_HANDSHAKES_A_HOST = 128, 16
"""Under way at once. Each stranger can make a listener hold one frame."""
SETTLE_SECONDS = 0.5
"""Links are announced once they have had this long to come up, and as long again for every 20
members: each announcement reaches them all."""
_NETWORK_ERRORS = (OSError, aiohttp.ClientError, MalformedError)


def overlay_url(text: str) -> URL:
    """A member's address as aiohttp dials it; its proxy settings go by the http(s) scheme."""
    with suppress(ValueError):
        url = URL(text)
        plain = not (url.user or url.query_string or url.fragment)
        if url.scheme in ("ws", "wss") and url.host and url.port and plain:
            with suppress(ValueError):
                address = ipaddress.ip_address(url.host)
                if address.is_link_local or address.is_unspecified or address.is_multicast:
                    raise MalformedError(f"{url.host} is not an address that members can dial")
            return url.with_scheme(url.scheme.replace("ws", "http"))
    raise MalformedError(f"{text!r} is not an overlay address like wss://host:port")


async def probe(address: str, member: str) -> str | None:
    """Why `member` cannot be reached at `address`; None if it can."""
    try:
        url = overlay_url(address)
        async with (
            asyncio.timeout(HANDSHAKE_SECONDS),
            client_session(url, HANDSHAKE_SECONDS) as session,
        ):
            socket = await _connect(session, url, wire.PROTOCOL)
            hello = await receive(socket)
    except _NETWORK_ERRORS as error:
        return str(error) or "timed out"
    return None if isinstance(hello, wire.Hello) and hello.address == member else "another answers"


async def _connect(session: aiohttp.ClientSession, url: URL, protocol: str) -> Socket:
    return await session.ws_connect(
        url,
        protocols=[protocol],
        heartbeat=HEARTBEAT_SECONDS,
        max_msg_size=wire.MAX_FRAME_BYTES,
    )


async def _carry_nothing(route: list[str], payload: bytes) -> bool:
    return False


class Mesh:
    def __init__(self, identity: Identity, gossip: Gossip, serve: Serve) -> None:
        self._identity, self._gossip, self._serve = identity, gossip, serve
        self.traffic: Counter[tuple[str, str]] = Counter()
        """Bytes of blocks on this member's links, by sender and receiver."""
        self._failures: Counter[str] = Counter()
        self._banned_until: dict[str, float] = {}
        self.visits = Visits(self._stay, self._listens)
        self.post = Post(gossip, self.visits)
        self.guests: Collection[str] = ()
        """The addresses under which those who are no members may ask for blocks."""
        self._links: set[Link] = set()
        self._inbound: dict[tuple[str, str], Link] = {}
        self._strangers: list[str | None] = []
        self._review = asyncio.Event()

    def set_roster(self, urls: Mapping[str, str], members: Collection[str]) -> None:
        """`urls` has those whom the topology counts on; all `members` may connect."""
        self._gossip.plan = plan_for(tuple(urls.items()))
        self._gossip.members = members
        self._gossip.changed()
        if not self._gossip.plan.is_connected:
            log.warning("no member listens, so updates cannot travel; one must give --listen")
        for link in self._links:
            if link.peer not in members and link.peer not in self.guests:
                link.close()
        self._review.set()

    async def run(self, listener: socket.socket | None, tls: ssl.SSLContext | None) -> None:
        server = web.Server(self._accept, access_log=None, handler_cancellation=False)
        runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await runner.setup()
        try:
            if listener is not None:
                await web.SockSite(runner, listener, ssl_context=tls).start()
            async with asyncio.TaskGroup() as group:
                group.create_task(self._report_links())
                await self._manage_dialling(group)
        finally:
            self._gossip.members = ()
            self.visits.thin_out(0)
            for link in self._links:
                link.close()
            await runner.cleanup()

    async def _manage_dialling(self, group: asyncio.TaskGroup) -> None:
        diallers: dict[tuple[str, str], asyncio.Task[None]] = {}
        while await self._review.wait():
            self._review.clear()
            plan, me = self._gossip.plan, self._identity.address
            down = {peer for peer, count in self._failures.items() if count >= FAILURES_TO_DOWN}
            # Those who are down are still tried, so that a partition closes when it can.
            peers = {*plan.targets(me, down), *plan.targets(me), *(down & plan.urls.keys())}
            wanted = {(peer, plan.urls[peer]) for peer in peers}
            for target in diallers.keys() - wanted:
                diallers.pop(target).cancel()
            for target in wanted - diallers.keys():
                diallers[target] = group.create_task(self._keep_dialling(*target))

    async def _report_links(self) -> None:
        before = None
        while True:
            await asyncio.sleep(SETTLE_SECONDS * (1 + len(self._gossip.plan.urls) // 20))
            now = (self._gossip.plan, self._gossip.neighbours)
            if now == before:
                self._gossip.announce_links_if_unexpected()
            before = now

    async def _keep_dialling(self, peer: str, address: str) -> None:
        while True:
            try:
                await self._dial(peer, address, wire.PROTOCOL, self._reached)
            except _NETWORK_ERRORS as error:
                self._failures[peer] += 1
                if self._failures[peer] == FAILURES_TO_DOWN:
                    log.info("cannot reach %s at %r: %s", peer, address, error or "timed out")
                    self._review.set()
            await asyncio.sleep(min(0.025 * 2 ** min(self._failures[peer], 10), MAX_REDIAL_SECONDS))

    def _reached(self, link: Link) -> None:
        if self._failures.pop(link.peer, 0) >= FAILURES_TO_DOWN:
            self._review.set()

    def _listens(self, peer: str) -> bool:
        return bool(self._gossip.plan.urls.get(peer)) and self._admits(peer)

    async def _stay(self, peer: str, arrive: Callable[[Link], None]) -> None:
        with suppress(*_NETWORK_ERRORS):
            await self._dial(peer, self._gossip.plan.urls.get(peer, ""), wire.VISIT, arrive)

    async def _dial(
        self, peer: str, address: str, protocol: str, arrive: Callable[[Link], None]
    ) -> None:
        url = overlay_url(address)
        if not self._admits(peer):
            raise MalformedError("it is banned")
        async with client_session(url, HANDSHAKE_SECONDS) as session:
            socket = await _connect(session, url, protocol)
            link = await Link.establish(socket, self._identity, peer.__eq__, dialled=True)
            arrive(link)
            await self._carry(link, protocol)

    async def _accept(self, request: web.BaseRequest) -> web.StreamResponse:
        socket = web.WebSocketResponse(
            protocols=[wire.PROTOCOL, wire.VISIT],
            heartbeat=HEARTBEAT_SECONDS,
            max_msg_size=wire.MAX_FRAME_BYTES,
            compress=False,
            timeout=0.1,
        )
        if not (protocol := socket.can_prepare(request).protocol):
            return web.Response(status=426, text=f"This is a {wire.PROTOCOL} WebSocket.\n")
        strangers, host = self._strangers, request.remote
        if len(strangers) >= MAX_HANDSHAKES or strangers.count(host) >= MAX_HANDSHAKES_A_HOST:
            return web.Response(status=503, text="Too many handshakes are under way.\n")
        strangers.append(host)

        def admits(peer: str) -> bool:
            has_room = sum(link.peer == peer for link in self._links) < MAX_GUESTS
            is_guest = peer in self.guests and protocol == wire.VISIT
            return (is_guest and has_room) or self._admits(peer)

        try:
            await socket.prepare(request)
            link = await Link.establish(socket, self._identity, admits, dialled=False)
        except _NETWORK_ERRORS:  # The dialler may also have given up while this node started.
            return socket if socket.prepared else web.Response(status=400)
        finally:
            strangers.remove(host)
        if link.peer not in self.guests and (stale := self._inbound.get((link.peer, protocol))):
            stale.close()
        self._inbound[link.peer, protocol] = link
        try:
            await self._carry(link, protocol)
        finally:
            if self._inbound.get((link.peer, protocol)) is link:
                del self._inbound[link.peer, protocol]
        return socket

    def _admits(self, peer: str) -> bool:
        banned = self._banned_until.get(peer, 0) > time.monotonic()
        return peer in self._gossip.members and peer != self._identity.address and not banned

    async def _carry(self, link: Link, protocol: str) -> None:
        me, other = self._identity.address, link.peer if protocol == wire.PROTOCOL else VISITORS

        def count(size: int, sent: bool) -> None:
            self.traffic[(me, other) if sent else (other, me)] += size

        link.count = count
        self._links.add(link)
        if protocol == wire.PROTOCOL:
            self._gossip.links.append(link)
            self._gossip.changed()
            self._gossip.greet(link)
        try:
            carry = _carry_nothing if link.peer in self.guests else self.post.carry
            offence = await link.run(self._serve, carry, self._gossip.hear)
        finally:
            self._links.remove(link)
            if protocol == wire.PROTOCOL:
                self._gossip.links.remove(link)
                self._gossip.changed()
        if offence is not None:
            log.warning("dropping %s: %s", link.peer, offence)
            self._banned_until[link.peer] = time.monotonic() + BAN_SECONDS
            for twin in self._links:
                if twin.peer == link.peer:
                    twin.close()
