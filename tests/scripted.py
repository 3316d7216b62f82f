"""A federation on a real EVM whose members are played by the test, one call at a time."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

from devnet.chain.server import local_chain
from devnet.pooling import OwnBlocks
from incentives.scores import encode_scores
from node import accounts
from node.chain.contract import commitment
from node.chain.follower import Follower
from node.chain.rpc import Rpc
from node.chain.sender import Sender
from node.concurrency import race
from node.conduct import Conduct, Workshop
from node.founding import Draft
from node.home import Home
from node.journal import Journal
from node.keys import Key
from node.learning.data import Holdings, Samples, load_shared
from node.learning.network import Network
from node.learning.task import Task
from node.peer import Endpoint, Peer
from node.ports import listen, url_of
from node.settings import load_settings
from node.vault import Vault
from p2p.manifest import blocks_of
from support import TINY_TASK, write_task


class Script:
    def __init__(self, home, draft, network, follower, keys):
        self.home, self.vault, self.network = home, draft.vault, network
        self.follower, self.keys = follower, keys
        self.senders = [Sender(follower.rpc, key) for key in keys]

    @property
    def ledger(self):
        return self.follower.ledger

    async def call(self, member, function, *arguments):
        await self.follower.contract.write(
            self.senders[member], function, *arguments, gas=3_000_000
        )
        await self.follower.sync()

    def salt(self, member):
        return self.keys[member].derive(self.ledger.attempt)

    async def score(self, sheets, silent=()):
        """`sheets` has each seat's scores; the `silent` commit and never reveal."""
        attempt = self.ledger.attempt
        encoded = {member: encode_scores(sheet) for member, sheet in sheets.items()}
        for member, sheet in encoded.items():
            pledge = commitment(attempt, self.keys[member].address, sheet, self.salt(member))
            await self.call(member, "commit", attempt, len(sheets[member]), pledge)
        for member, sheet in encoded.items():
            if member not in silent:
                await self.call(member, "reveal", attempt, sheet, self.salt(member))
        if silent:
            await self.time_out()

    async def attest(self, root, digest, slate=None):
        attempt = self.ledger.attempt
        function, *named = ("attestAndName", slate.encode()) if slate else ("attest",)
        while self.ledger.attempt == attempt and self.ledger.due:
            await self.call(min(self.ledger.due), function, attempt, root, digest, *named)

    async def time_out(self):
        await self.follower.rpc("evm_increaseTime", 4000)
        await self.call(0, "advance")


@asynccontextmanager
async def scripted(folder, weights, code=TINY_TASK, **settings):
    """Yields in round 1's submission phase."""
    owner, *keys = (Key(bytes([n + 1]) * 32, devnet=True) for n in range(len(weights) + 1))
    home, network = (
        Home.create(folder / "run"),
        Network(Task(write_task(folder / "task", code)), 0),
    )
    chosen = load_settings(network.task.folder, {"min_members": len(weights), **settings})
    draft = Draft.prepare(home, home.store(None), network, chosen)
    funded = [key.address for key in (owner, *keys)]
    async with local_chain(home.chain_path, funded) as url, Rpc(url) as rpc:
        sender = Sender(rpc, owner)
        locator = await draft.deploy(sender, None)
        home.save_locator(locator)
        script = Script(home, draft, network, await Follower.start(rpc, locator), keys)
        await accounts.fund_budget(script.follower, sender)
        token = script.follower.token
        for member, (key, weight) in enumerate(zip(keys, weights, strict=True)):
            await accounts.admit(script.follower, sender, key.address, f"m{member}", weight)
            await accounts.fund(script.follower, sender, key.address, "0")
            await token.write(script.senders[member], "approve", locator.address, 2**90, gas=99_000)
            await script.call(
                member, "join", "", commitment(0, key.address, b"", script.salt(member))
            )
        for member in range(len(keys)):
            await script.call(member, "reveal", 0, b"", script.salt(member))
        yield script


def make_peers(script, kinds, blobs=(), passwords=None):
    """Real peers for the scripted members, holding only `blobs` and the first model."""
    pool, charter = script.vault.store, script.vault.store.get(script.ledger.charter)
    roots = [script.ledger.models[0].cid, *blobs]
    known = [cid for root in roots for cid in blocks_of(pool, root)]
    data, compute = Samples.load(script.network.task, "load_data", None), ThreadPoolExecutor(1)
    peers = []
    for member, kind in enumerate(kinds):
        vault = Vault(charter, script.home.key(), OwnBlocks(pool, set(), known))
        settings, listener = vault.charter.settings, listen("127.0.0.1", 0)
        learner = kind(
            script.network,
            settings,
            Holdings.of(data, load_shared(script.network.task, None), settings),
        )
        journal = Journal(script.home.folder / f"j{member}")
        workshop = Workshop(
            vault, journal, learner, compute, passwords[member] if passwords else ""
        )
        endpoint = Endpoint(url_of(listener, "ws"), listener)
        peers.append(Peer(Conduct(script.keys[member], script.follower, workshop), endpoint))
    return peers


async def run_until(script, peers, condition):
    async with asyncio.timeout(60):
        loops = (peer.run() for peer in peers)
        await race(script.follower.run(), *loops, script.follower.until(condition))
