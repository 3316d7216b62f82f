"""Moving a blob over the overlay: its cost in processor time, and its speed on capped links."""

import asyncio
import os
import time
from contextlib import AsyncExitStack, contextmanager, suppress

import uvloop

from measure import heading, judged, row
from node.identity.keys import Key, OverlayIdentity
from node.system.ports import LOOPBACK, listen, url_of
from p2p.manifest import Manifest, sealed_blocks
from p2p.overlay import Overlay
from p2p.store import DiskStore

KEY, SIZE = bytes(64), 400_000_000
CAP = 10e6
"""Bytes a second, each way on each link."""


class Member:
    def __init__(self, folder, number):
        self.identity, self.store = (
            OverlayIdentity(Key.generate(), ""),
            DiskStore(folder / str(number)),
        )
        self.overlay, self.listener = Overlay(self.identity, self.store, 60), listen(LOOPBACK, 0)

    def seal(self, data):
        for cid, block in sealed_blocks(KEY, {}, {"model": [data]}):
            self.store.put(cid, block)
        return cid, Manifest.decode(block)

    def open(self, manifest):
        for index, cid in enumerate(manifest.shards):
            manifest.unseal(KEY, "model", index, self.store.get(cid))

    async def read(self, root, manifest, holders):
        addresses = [holder.identity.address for holder in holders]
        await self.overlay.fetch(root, manifest.shards, lambda: addresses, lambda *_: None)


@contextmanager
def rate(name):
    started = time.process_time()
    yield
    speed = SIZE / (time.process_time() - started) / 1e6
    row(name, judged(f"{speed:.0f} MB/s a core", speed >= 200), "200 MB/s")


async def capped(listener, stack):
    """The address of a proxy before `listener`."""

    async def pump(source, sink):
        free_at = time.monotonic()
        with suppress(OSError):
            while data := await source.read(1 << 17):
                free_at = max(free_at, time.monotonic() - 0.005) + len(data) / CAP
                await asyncio.sleep(free_at - time.monotonic())
                sink.write(data)
        sink.close()

    async def join(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(*listener.getsockname())
        with suppress(asyncio.CancelledError):
            await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))

    front = listen(LOOPBACK, 0)
    stack.callback((await asyncio.start_server(join, sock=front)).close)
    return url_of(front, "ws")


async def network(folder, size, stack, cap):
    members = [Member(folder, number) for number in range(size)]
    urls = {
        one.identity.address: await capped(one.listener, stack)
        if cap
        else url_of(one.listener, "ws")
        for one in members
    }
    for one in members:
        one.overlay.mesh.set_roster(urls, set(urls))
        stack.callback(asyncio.create_task(one.overlay.mesh.run(one.listener, None)).cancel)
    await asyncio.sleep(1)
    return members


async def measure(scratch):
    heading("Moving a blob", "Measured", "Target")
    async with AsyncExitStack() as stack:
        author, reader = await network(scratch / "free", 2, stack, cap=False)
        data = os.urandom(SIZE)
        with rate("Encrypting, hashing and storing 400 MB"):
            root, manifest = author.seal(data)
        with rate("Moving it: both ends' reading, checking, sockets and storing"):
            await reader.read(root, manifest, [author])
        with rate("Reading, checking and decrypting it"):
            reader.open(manifest)

        members = await network(scratch / "capped", 20, stack, cap=True)
        reader = max(members, key=lambda one: len(one.overlay.gossip.neighbours))
        near = [one for one in members if one.identity.address in reader.overlay.gossip.neighbours]
        seconds = []
        for holders in (near[:1], near[:4]):
            data = os.urandom(50_000_000)
            blob, *_ = [holder.seal(data) for holder in holders]
            started = time.monotonic()
            await reader.read(*blob, holders)
            seconds.append(time.monotonic() - started)
        one, four = seconds
        result = judged(f"{one:.1f} s and {four:.1f} s: {one / four:.1f}×", one / four >= 3)
        row("50 MB from one and from four neighbours, at 10 MB/s a link", result, "3×")


def run(scratch, seeds):
    uvloop.run(measure(scratch))
