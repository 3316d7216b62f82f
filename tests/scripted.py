"""A federation on a real EVM whose members are played by the test, one call at a time."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import replace

from eth_utils import keccak

from devnet.chain.server import local_chain
from devnet.workers.shared_blocks import OwnBlocks
from incentives.scores import encode_scores
from node.chain.client import Client
from node.chain.indexer import Indexer
from node.chain.messages import NO_DECLARATION, Signed, commitment, seed_commitment
from node.chain.records import ModelRecord, Selection
from node.chain.sender import Sender
from node.config.settings import load_settings
from node.identity.keys import Key, share_secret
from node.learning.data.samples import LocalData, Samples, load_shared
from node.learning.model.network import Network
from node.learning.tasks.loader import Task
from node.lifecycle import accounts
from node.lifecycle.founding import Draft
from node.round.handler import Resources, RoundHandler
from node.round.outcome import outcome_of
from node.round.peer import Endpoint, Peer
from node.secure.sharing import public_key
from node.storage.blob_store import BlobStore
from node.storage.home import Home
from node.storage.journal import Journal
from node.system.concurrency import computing_on, race
from node.system.ports import listen, url_of
from p2p.cid import DAG_CBOR, Cid
from p2p.manifest import blocks_of
from support import TINY_TASK, write_task


class Script:
    def __init__(self, home, draft, network, indexer, keys, owner):
        self.owner = owner
        self.home, self.blobs, self.network = home, draft.blobs, network
        self.indexer, self.keys = indexer, keys
        self.senders = [Sender(indexer.client, key) for key in keys]

    @property
    def ledger(self):
        return self.indexer.ledger

    async def call(self, member, function, *arguments):
        await self.indexer.contract.write(self.senders[member], function, *arguments, gas=3_000_000)
        await self.indexer.sync()

    async def admit(self, key):
        """By a vote."""
        proposal = await accounts.admit(self.indexer, self.owner, key.address, "newcomer", 1)
        for member in reversed(self.ledger.members):
            if not proposal.has_passed:
                await self.call(member.id, "vote", proposal.number, True)

    def salt(self, member):
        return self.keys[member].derive(self.ledger.attempt)

    async def make_seed(self):
        for member in sorted(self.ledger.due):
            pledge = seed_commitment(self.keys[member].address, self.salt(member))
            await self.call(member, "commitSeed", pledge)
        for member in sorted(self.ledger.due):
            await self.call(member, "revealSeed", self.salt(member))

    async def submit(self, manifests, declarations=None):
        ledger, batch = self.ledger, []
        for member, manifest in manifests.items():
            declared = declarations[member].encode() if declarations else NO_DECLARATION
            message = ledger.domain.update(
                ledger.attempt, ledger.model.cid.digest, manifest, declared
            )
            batch.append(
                Signed.of(member, manifest, self.keys[member].sign_hash(message), declared)
            )
        await self.call(min(manifests), "register", ledger.attempt, batch)

    async def commit(self, sheets):
        ledger, batch = self.ledger, []
        for member, sheet in sheets.items():
            opened = (self.keys[member].address, encode_scores(sheet), self.salt(member))
            pledge = commitment(ledger.attempt, *opened)
            message = ledger.domain.commitment(ledger.attempt, ledger.round.updates.hash, pledge)
            batch.append(Signed.of(member, pledge, self.keys[member].sign_hash(message)))
        await self.call(min(sheets), "commit", ledger.attempt, batch)

    async def score(self, sheets, silent=()):
        """On the chain. `sheets` has each validator's scores; the `silent` never reveal."""
        await self.commit(sheets)
        opened = [(m, encode_scores(s), self.salt(m)) for m, s in sheets.items() if m not in silent]
        await self.call(min(sheets), "reveal", self.ledger.attempt, opened)
        if silent:
            await self.time_out()

    def outcome(self, root, digest, selection=None, round_=None):
        record = ModelRecord(Cid(DAG_CBOR, root), digest, 0)
        named = selection or Selection(frozenset(), False)
        return outcome_of(round_ or self.ledger.round, record, lambda _: named, has_shared=False)

    async def attest(self, root, digest, selection=None):
        stage, outcome = self.ledger.stage, self.outcome(root, digest, selection)
        while self.ledger.stage == stage:
            await self.call(min(self.ledger.due), "attest", stage[0], outcome)

    async def agree(self, sheets, root, digest):
        """In one transaction."""
        ledger, committee = self.ledger, self.ledger.round.committee
        judged = replace(
            ledger.round, sheets={one: encode_scores(sheets[one]) for one in committee}
        )
        judged.judge()
        outcome, joined = (
            self.outcome(root, digest, round_=judged),
            b"".join(judged.sheets.values()),
        )
        stage = (ledger.attempt, judged.updates.hash)
        message = ledger.domain.agreement(*stage, outcome.hash, keccak(joined))
        signatures = (self.keys[member].sign_hash(message) for member in committee)
        pairs = [(one[:32], one[32:]) for one in signatures]
        await self.call(committee[-1], "settle", ledger.attempt, outcome, joined, pairs)

    async def time_out(self):
        await self.indexer.client.request("evm_increaseTime", 4000)
        await self.call(0, "advance")


@asynccontextmanager
async def scripted(folder, weights, code=TINY_TASK, **settings):
    """Yields in round 1's submission phase. Updates are open unless the settings say otherwise."""
    owner, *keys = (Key(bytes([n + 1]) * 32, devnet=True) for n in range(len(weights) + 1))
    home, network = (
        Home.create(folder / "run"),
        Network(Task(write_task(folder / "task", code)), 0),
    )
    given = {"min_members": len(weights), **settings}
    chosen = load_settings(network.task.folder, given, secure=False)
    draft = Draft.prepare(home, home.store(None), network, chosen, owner)
    funded = [key.address for key in (owner, *keys)]
    async with local_chain(home.chain_path, funded) as url, Client(url) as client:
        sender = Sender(client, owner)
        locator = await draft.deploy(sender, None)
        home.save_locator(locator)
        script = Script(home, draft, network, await Indexer.start(client, locator), keys, sender)
        await accounts.fund_budget(script.indexer, sender)
        token = script.indexer.token
        for member, (key, weight) in enumerate(zip(keys, weights, strict=True)):
            await accounts.admit(script.indexer, sender, key.address, f"m{member}", weight)
            await accounts.fund(script.indexer, sender, key.address, "0")
            await token.write(script.senders[member], "approve", locator.address, 2**90, gas=99_000)
            if chosen.secure_aggregation:
                own = public_key(share_secret(key, locator.address))
                await script.call(member, "publishKey", own)
            await script.call(member, "join", "")
        await script.make_seed()
        yield script


async def skip(script, seconds):
    await script.indexer.client.request("evm_increaseTime", int(seconds))
    await script.indexer.client.request("evm_mine")


def make_peers(script, kinds, blobs=(), passwords=None):
    """Real peers for the scripted members, holding only `blobs` and the first model."""
    pool, charter = script.blobs.store, script.blobs.store.get(script.ledger.charter)
    roots = [script.ledger.models[0].cid, *blobs]
    known = [cid for root in roots for cid in blocks_of(pool, root)]
    data, compute = (
        Samples.load(script.network.task, "load_data", None),
        computing_on(ThreadPoolExecutor(1)),
    )
    peers = []
    for member, kind in enumerate(kinds):
        blobs = BlobStore(charter, script.home.key(), OwnBlocks(pool, set(), known))
        settings, listener = blobs.charter.settings, listen("127.0.0.1", 0)
        learner = kind(
            script.network,
            settings,
            LocalData.of(data, load_shared(script.network.task, None), settings),
        )
        journal = Journal(script.home.folder / f"j{member}")
        resources = Resources(
            blobs, journal, learner, compute, passwords[member] if passwords else ""
        )
        endpoint = Endpoint(url_of(listener, "ws"), listener)
        peers.append(Peer(RoundHandler(script.keys[member], script.indexer, resources), endpoint))
    return peers


async def run_until(script, peers, condition):
    async with asyncio.timeout(60):
        loops = (peer.run() for peer in peers)
        await race(script.indexer.run(), *loops, script.indexer.until(condition))
