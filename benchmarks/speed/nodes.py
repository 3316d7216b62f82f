"""Four real nodes on a chain with timed blocks: how many blocks a round takes."""

import sys
from itertools import pairwise
from statistics import median

import fedledger
from fedledger.federation import PUBLIC_CONFIRMATIONS
from measure import HERE, heading, judged, row

sys.path.append(str(HERE.parents[1] / "tests"))

from consortium import NAMES, Consortium
from support import TINY_TASK, anvil, give_coins, write_task

ROUNDS, BLOCK_SECONDS, TARGET = 6, 2, 8


def run(scratch, seeds):
    task, owner = (
        write_task(scratch / "task", TINY_TASK, f"rounds = {ROUNDS}"),
        fedledger.Key.generate(),
    )
    with anvil("--block-time", BLOCK_SECONDS) as url, Consortium(scratch, url) as members:
        give_coins(url, owner.address)
        federation = fedledger.Federation.create(
            task, scratch / "owner", rpc=url, key=owner, confirmations=PUBLIC_CONFIRMATIONS
        )
        for name in NAMES:
            members.enrol(federation, owner, name, fedledger.Key.generate())
            members.options[name] = ("--listen", "127.0.0.1:0")
        for name in NAMES:
            members.start(name)
        members.finish(600)
        blocks = [federation.provenance(one.model).block for one in federation.rounds()]
    lengths = [later - earlier for earlier, later in pairwise(blocks)]
    heading(f"Four nodes, {BLOCK_SECONDS} s blocks", "Median", "Longest", "Target")
    longest = judged(str(max(lengths)), max(lengths) <= TARGET)
    row(
        f"Blocks a round, with {PUBLIC_CONFIRMATIONS} confirmations",
        median(lengths),
        longest,
        TARGET,
    )
