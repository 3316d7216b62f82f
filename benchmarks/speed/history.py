"""A federation of 1,000 rounds: its pace, its REST and its audit."""

import asyncio
import random
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median, quantiles

import aiohttp
import uvloop

from measure import FEDLEDGER, devnet, heading, judged, row, serving, watch

ROUNDS, SHORT = 1000, 100
CLIENTS, REQUESTS = 50, 400


def run(scratch, seeds):
    heading("1,000 rounds of digits, 4 peers", "Measured", "Target")
    folder, young = scratch / "long", []

    def federate(name, rounds, **watching):
        options = ("--peers", 4, "--rounds", rounds, "--seed", seeds[0])
        return devnet(scratch / name, *options, **watching)

    with ThreadPoolExecutor() as pool:

        def start_another(run):
            """A shared machine's speed drifts, so early and late rounds must run side by side."""
            if len(run.times) == ROUNDS - SHORT:
                young.append(pool.submit(federate, "short", SHORT))

        whole = federate("long", ROUNDS, until=start_another)
    both = SHORT // 2
    first, last = median(young[0].result().rounds[:both]), median(whole.rounds[-both:])
    pace = judged(f"{first * 1000:.0f} ms and {last * 1000:.0f} ms", last <= first)
    row(f"A round among the first and the last {both}, side by side", pace, "no slower")
    short, long = (
        watch([FEDLEDGER, "audit", "--dir", scratch / name], memory=True)
        for name in ("short", "long")
    )
    ratio = whole.seconds / long.seconds
    times = f"{whole.seconds:.0f} s and {long.seconds:.1f} s: {ratio:.1f}×"
    row("The run and its audit, scores included", judged(times, ratio >= 5), "5×")
    memory = f"{short.memory / 1e6:.0f} MB and {long.memory / 1e6:.0f} MB"
    row(f"The audit's memory after {SHORT} and {ROUNDS:,} rounds", memory, "flat")
    rest(folder)


def rest(folder):
    with serving(folder) as base:
        waits = uvloop.run(crowd(base))
    p99 = quantiles(waits, n=100)[-1]
    result = judged(f"{median(waits) * 1000:.1f} ms and {p99 * 1000:.1f} ms", p99 < 0.01)
    row(f"REST's median and p99, {CLIENTS} clients that never pause", result, "10 ms")


async def crowd(base):
    """Each request is of one of five kinds, about any round or member."""
    choose, waits = random.Random(0), []
    async with aiohttp.ClientSession(base, raise_for_status=True) as session:
        members = [peer["address"] for peer in await (await session.get("/v1/peers")).json()]

        async def client():
            for _ in range(REQUESTS):
                member = f"/v1/peers/{choose.choice(members)}"
                paths = ("/v1/federation", "/v1/peers", f"{member}/reputation", f"{member}/rewards")
                path = choose.choice((*paths, f"/v1/rounds/{choose.randint(1, ROUNDS)}"))
                started = time.perf_counter()
                await (await session.get(path)).read()
                waits.append(time.perf_counter() - started)

        await asyncio.gather(*(client() for _ in range(CLIENTS)))
    return waits
