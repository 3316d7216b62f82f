"""Overlays on real loopback sockets."""

import asyncio
from contextlib import asynccontextmanager, suppress

import aiohttp
import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from node.identity.keys import Key, OverlayIdentity
from node.system.ports import listen, url_of
from p2p import wire
from p2p.cid import Cid
from p2p.errors import BlockMissingError, MalformedError
from p2p.gossip import BURST
from p2p.mesh import MAX_HANDSHAKES_A_HOST, overlay_url
from p2p.overlay import Overlay
from p2p.store import DiskStore
from p2p.topology import Plan
from p2p.visits import KEPT
from support import free_port

ROOT = Cid.of(b"a blob's root")


class Host:
    def __init__(self, folder, number, listens=True, identity=None, patience=20):
        self.identity = identity or OverlayIdentity(Key(bytes([number + 1]) * 32), "test")
        self.address, self.store = self.identity.address, DiskStore(folder / str(number))
        self.overlay = Overlay(self.identity, self.store, patience)
        self.listener = listen("127.0.0.1", 0) if listens else None
        self.url = url_of(self.listener, "ws") if listens else ""

    def start(self, urls):
        self.overlay.mesh.set_roster(urls, set(urls))
        self.task = asyncio.create_task(self.overlay.mesh.run(self.listener, None))

    async def stop(self):
        self.task.cancel()
        await asyncio.gather(self.task, return_exceptions=True)

    def hold(self, *blocks):
        for block in blocks:
            self.store.put(Cid.of(block), block)
        return [Cid.of(block) for block in blocks]

    async def fetch(self, cids, *holders, direct=False):
        blocks, addresses = [None] * len(cids), [host.address for host in holders]
        await self.overlay.fetch(ROOT, cids, lambda: addresses, blocks.__setitem__, direct)
        return blocks


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.02)


@asynccontextmanager
async def network(folder, listeners, dial_only=0):
    hosts = [Host(folder, n, n < listeners) for n in range(listeners + dial_only)]
    urls = {host.address: host.url for host in hosts}
    for host in hosts:
        host.start(urls)
    try:
        plan = Plan(urls)
        await until(
            lambda: all(h.overlay.gossip.neighbours == plan.neighbours(h.address) for h in hosts)
        )
        yield hosts
    finally:
        for host in hosts:
            await host.stop()


@pytest.mark.parametrize("size", [2, 3, 10, 100, 600])
def test_the_topology_is_connected_and_has_no_hub(size):
    graph = Plan({f"member {n}": "ws://host:1" for n in range(size)}).graph
    assert nx.is_connected(graph)
    assert max(degree for _, degree in graph.degree) <= 5
    assert nx.eccentricity(graph, "member 0") <= 9


def test_members_that_only_dial_out_reach_each_other_through_relays(tmp_path):
    async def scenario():
        async with network(tmp_path, 8, dial_only=2) as hosts:
            *relays, author, reader = hosts
            block = bytes(1 << 20)
            assert await reader.fetch(author.hold(block), author) == [block]
            assert reader.store.get(Cid.of(block)) == block
            assert any(relay.overlay.bytes_served for relay in relays)

    asyncio.run(scenario())


def test_a_holder_is_visited_if_it_can_be_dialled_and_else_reached_through_relays(tmp_path):
    async def scenario():
        async with network(tmp_path, 16) as (reader, *others):
            neighbours = reader.overlay.gossip.neighbours
            near, walled = [host for host in others if host.address not in neighbours][:2]
            assert await reader.fetch(near.hold(b"one"), near, direct=True) == [b"one"]
            assert [host for host in others if host.overlay.bytes_served] == [near]
            assert reader.overlay.mesh.traffic == {("", reader.address): 3}
            assert reader.overlay.gossip.neighbours == neighbours
            assert reader.address not in near.overlay.gossip.neighbours

            urls = reader.overlay.gossip.plan.urls | {
                walled.address: f"ws://127.0.0.1:{free_port()}"
            }
            reader.overlay.mesh.set_roster(urls, set(urls))
            assert await reader.fetch(walled.hold(b"two"), walled, direct=True) == [b"two"]
            assert sum(host.overlay.bytes_served for host in others) >= 9

    asyncio.run(scenario())


@pytest.mark.parametrize(("strangers", "kept"), [(3, 3), (KEPT + 1, 0)])
def test_visits_outlast_a_round_only_if_they_are_few(tmp_path, strangers, kept):
    async def scenario():
        async with network(tmp_path, KEPT + 6) as (reader, *others):
            visits, neighbours = reader.overlay.mesh.visits, reader.overlay.gossip.neighbours
            far = [host.address for host in others if host.address not in neighbours][:strangers]
            before = [await visits.link_to(address) for address in far]
            reader.overlay.start_round()
            await asyncio.sleep(0.2)
            after = [await visits.link_to(address) for address in far]
            assert len(after) == strangers
            assert all(after)
            assert len({*before} & {*after}) == kept

    asyncio.run(scenario())


def test_announced_holders_each_supply_part_of_a_blob(tmp_path):
    async def scenario():
        async with network(tmp_path, 3) as (reader, *holders):
            blocks = [bytes([n]) * 1000 for n in range(8)]
            for holder in holders:
                cids = holder.hold(*blocks)
                holder.overlay.announce([ROOT])
            await until(lambda: len(reader.overlay.gossip.holders(str(ROOT))) == 2)
            assert await reader.fetch(cids) == blocks
            assert [holder.overlay.bytes_served for holder in holders] == [4000, 4000]
            for holder in holders:
                link = (holder.address, reader.address)
                assert (
                    holder.overlay.mesh.traffic[link] == reader.overlay.mesh.traffic[link] == 4000
                )

    asyncio.run(scenario())


def test_the_overlay_heals_when_all_of_a_members_neighbours_go(tmp_path):
    async def scenario():
        async with network(tmp_path, 12) as (cut_off, *others):
            gone = cut_off.overlay.gossip.neighbours
            for host in others:
                if host.address in gone:
                    await host.stop()
            for number, host in enumerate(h for h in others if h.address not in gone):
                block = bytes([number]) * 100
                assert await host.fetch(cut_off.hold(block), cut_off) == [block]

    asyncio.run(scenario())


@pytest.mark.parametrize("pretends", [False, True])
def test_an_outsider_gets_nothing_under_its_own_name_or_a_members(tmp_path, pretends):
    async def scenario():
        async with network(tmp_path, 2) as (holder, member):

            class Pretender(OverlayIdentity):
                address = member.address

            kind = Pretender if pretends else OverlayIdentity
            outsider = Host(tmp_path, 9, False, kind(Key(b"\x77" * 32), "test"), patience=2)
            outsider.start({holder.address: holder.url, outsider.address: ""})
            with pytest.raises(BlockMissingError):
                await outsider.fetch(holder.hold(b"secret"), holder)
            await outsider.stop()
            assert holder.overlay.bytes_served == 0

    asyncio.run(scenario())


def test_a_member_that_serves_a_wrong_block_is_dropped_and_another_asked(tmp_path):
    async def scenario():
        async with network(tmp_path, 3) as (reader, liar, honest):
            liar.store.get = lambda cid: b"something else"
            assert await reader.fetch(honest.hold(b"block"), liar, honest) == [b"block"]
            await until(lambda: reader.overlay.gossip.neighbours == {honest.address})

    asyncio.run(scenario())


def test_a_forged_announcement_is_not_believed(tmp_path):
    async def scenario():
        async with network(tmp_path, 3) as (reader, forger, victim):
            draft = wire.Announcement("holds", victim.address, 1, [str(ROOT)], b"")
            signature = forger.identity.sign(draft.statement())
            link = next(x for x in forger.overlay.gossip.links if x.peer == reader.address)
            link.post(wire.Announcement("holds", victim.address, 1, [str(ROOT)], signature))
            await until(lambda: forger.address not in reader.overlay.gossip.neighbours)
            assert reader.overlay.gossip.holders(str(ROOT)) == []

    asyncio.run(scenario())


@given(st.integers(0, 60), st.binary(max_size=4))
def test_a_damaged_frame_is_refused_or_is_a_message(start, patch):
    frame = bytearray(wire.encode(wire.Want(7, bytes(ROOT), ["a", "b"])))
    frame[start : start + len(patch)] = patch
    try:
        message = wire.decode(bytes(frame))
    except MalformedError:
        return
    assert wire.decode(wire.encode(message)) == message


@pytest.mark.parametrize(
    "url", ["http://host:1", "ws://", "ws://u:p@host:1", "ws://0.0.0.0:1", "ws://h:x"]
)
def test_only_plain_websocket_addresses_are_dialled(url):
    with pytest.raises(MalformedError):
        overlay_url(url)


def signed(host, sequence, items):
    draft = wire.Announcement("holds", host.address, sequence, items, b"")
    return wire.Announcement(
        "holds", host.address, sequence, items, host.identity.sign(draft.statement())
    )


async def tell(speaker, listener, *messages):
    """Returns when the listener has read them all."""
    link = next(one for one in speaker.overlay.gossip.links if one.peer == listener.address)
    for message in messages:
        link.post(message)
    assert await link.request(listener.hold(b"after")[0], [], 20)


def test_replayed_announcements_and_those_of_outsiders_are_dropped(tmp_path):
    async def scenario():
        async with network(tmp_path, 2) as (reader, member):
            old, outsider = signed(member, 1, ["old"]), Host(tmp_path, 9, listens=False)
            news = (old, signed(member, 2, ["new"]), old, signed(outsider, 1, ["new"]))
            await tell(member, reader, *news)
            holders = reader.overlay.gossip.holders
            assert (holders("old"), holders("new")) == ([], [member.address])

    asyncio.run(scenario())


def test_a_flood_of_announcements_is_cut_off_at_the_first_hop(tmp_path, monkeypatch):
    async def scenario():
        async with network(tmp_path, 2) as (reader, member):
            heard, check = [], OverlayIdentity.signer_of
            monkeypatch.setattr(
                OverlayIdentity, "signer_of", lambda *a: heard.append(a) or check(*a)
            )
            await tell(member, reader, *(signed(member, n, []) for n in range(1, 10 * BURST)))
            assert BURST <= len(heard) < 5 * BURST

    asyncio.run(scenario())


def test_an_oversized_frame_closes_the_link_and_strangers_get_only_so_many_handshakes(tmp_path):
    async def scenario():
        async with network(tmp_path, 2) as (host, member), aiohttp.ClientSession() as session:

            def dial():
                return session.ws_connect(overlay_url(host.url), protocols=[wire.PROTOCOL])

            strangers = [await dial() for _ in range(MAX_HANDSHAKES_A_HOST)]
            with pytest.raises(aiohttp.WSServerHandshakeError, match="503"):
                await dial()
            assert await member.fetch(host.hold(b"block"), host) == [b"block"]
            await strangers[0].receive()
            with suppress(ConnectionError):
                await strangers[0].send_bytes(bytes(wire.MAX_FRAME_BYTES + 1))
            assert (await strangers[0].receive()).type is not aiohttp.WSMsgType.BINARY
            await asyncio.sleep(0.3)
            await dial()

    asyncio.run(scenario())
