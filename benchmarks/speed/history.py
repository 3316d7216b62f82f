"""A federation of 1,000 rounds: its pace, its REST and its audit."""

import asyncio
import random
import time
from statistics import median, quantiles

import aiohttp
import uvloop

from measure import FEDLEDGER, devnet, heading, judged, row, serving, watch

ROUNDS, SHORT = 1000, 50
CLIENTS, REQUESTS = 50, 400


def run(scratch, seeds):
    heading("1,000 rounds of digits, 4 peers", "Measured", "Target")
    audits, paces = [], []

    def note_pace(_):
        """A shared machine's speed drifts over minutes, which a fixed loop shows."""
        started = time.thread_time()
        sum(len(str(number)) for number in range(20_000))
        paces.append(time.thread_time() - started)

    for rounds in (SHORT, ROUNDS):
        folder = scratch / str(rounds)
        paces.clear()
        options = ("--peers", 4, "--rounds", rounds, "--seed", seeds[0])
        whole = devnet(folder, *options, until=note_pace)
        audits.append(watch([FEDLEDGER, "audit", "--dir", folder], memory=True))
    first, last = median(whole.rounds[:100]), median(whole.rounds[-100:])
    pace = judged(f"{first * 1000:.0f} ms and {last * 1000:.0f} ms", last <= first)
    row("A round among the first and the last 100", pace, "no slower")
    early, late = first / median(paces[:100]), last / median(paces[-100:])
    row("… in units of a fixed loop timed after each round", f"{early:.0f} and {late:.0f}", "")
    short, long = audits
    ratio = whole.seconds / long.seconds
    times = f"{whole.seconds:.0f} s and {long.seconds:.1f} s: {ratio:.1f}×"
    row("The run and its audit, scores included", judged(times, ratio >= 5), "5×")
    memory = f"{short.memory / 1e6:.0f} MB and {long.memory / 1e6:.0f} MB"
    row(f"The audit's memory after {SHORT} and {ROUNDS:,} rounds", memory, "flat")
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
