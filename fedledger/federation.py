"""One federation, as its owner, a member or an auditor handles it."""

import secrets
import shutil
import tempfile
import weakref
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Self

from fedledger.auditing import run_audit
from fedledger.blocking import wait_for
from node import views
from node.audit.auditor import audit
from node.audit.options import AuditOptions
from node.audit.report import Report
from node.audit.watermark import WatermarkReport, find_watermark
from node.chain.amounts import in_tokens
from node.chain.client import Client
from node.chain.indexer import Indexer
from node.chain.ledger import Ledger
from node.chain.locator import Locator
from node.chain.proposals import Change
from node.chain.sender import Sender
from node.config.settings import load_settings
from node.errors import ConfigError, RevertedError
from node.export.model import Exporter
from node.identity.keys import Key, read_card
from node.learning.tasks.loader import Task, built_in_task, find_task
from node.lifecycle import accounts, amendments, purchase
from node.lifecycle.inheritance import Inheritance
from node.lifecycle.invite import Invite
from node.round.gathering import gather_as_guest
from node.storage.blob_store import BlobStore
from node.storage.charter import Charter
from node.storage.home import Home
from p2p.store import BlockStore, DiskStore

if TYPE_CHECKING:
    from node.api.state import ServerState
    from node.audit.contributions import Contribution


PUBLIC_CONFIRMATIONS = 2
IPFS_SEARCH_SECONDS = 30


class Federation:
    """Every method first reads what is new on the chain. Amounts are in the smallest unit."""

    def __init__(self, home: Home, locator: Locator, is_kept: bool = True) -> None:
        self._home, self._locator, self._is_kept = home, locator, is_kept
        self._idle: deque[Indexer] = deque(maxlen=1)

    @classmethod
    def open(cls, dir: str | Path, *, rpc: str | None = None, ipfs: str | None = None) -> Self:
        """From the folder of a devnet, an owner or a node."""
        home = Home(Path(dir))
        return cls(home, home.locator().amended(rpc=rpc, ipfs=ipfs))

    @classmethod
    def from_invite(
        cls,
        invite: str | Path,
        key: Key | None = None,
        *,
        rpc: str | None = None,
        ipfs: str | None = None,
    ) -> Self:
        """Without the recipient's `key`, only what is public can be read."""
        opened, home = Invite.read(Path(invite)), Home(Path(tempfile.mkdtemp(prefix="fedledger-")))
        federation = cls(home, opened.locator.amended(rpc=rpc, ipfs=ipfs), is_kept=False)
        weakref.finalize(federation, shutil.rmtree, home.folder, ignore_errors=True)
        if key is not None:
            opened.unpack(key, home, home.store(ipfs))
        return federation

    @classmethod
    def create(
        cls,
        task: str | Path,
        dir: str | Path,
        *,
        rpc: str,
        key: Key,
        token: str | None = None,
        ipfs: str | None = None,
        settings: Mapping[str, object] | None = None,
        confirmations: int | None = None,
        start_from: str | Path | None = None,
        federation_key: str | Path | None = None,
    ) -> Self:
        """Deploy and fund a federation, and a token for it unless one is given.

        `start_from` is an earlier federation's folder, or its archive with its `federation_key`.
        """
        from fedledger.succession import inheritance_from
        from node.learning.data.samples import LocalData, load_shared, with_class_shares
        from node.learning.model.network import Network
        from node.learning.training.learner import Learner
        from node.lifecycle.founding import Draft

        folder = find_task(task)
        chosen = load_settings(folder, settings or {})
        inherited = None if start_from is None else inheritance_from(start_from, federation_key)
        network = Network(Task(folder), inherited.seed if inherited else secrets.randbits(31))
        if (chosen.epsilon or not chosen.class_shares) and (
            shared := load_shared(network.task, None)
        ):
            chosen = with_class_shares(chosen, [shared])
            if chosen.epsilon:  # On a model of its own, since the test runs it.
                tested = Network(network.task, network.seed)
                Learner(tested, chosen, LocalData(shared, shared, shared)).check_privacy()

        async def deploy() -> Self:
            async with Client(rpc) as node:
                owner, home = Sender(node, key), Home.create(Path(dir))
                try:
                    draft = Draft.prepare(
                        home, home.store(ipfs), network, chosen, key, None, inherited
                    )
                    node.patient = True  # An outage must not cost contracts that are paid for.
                    locator = await draft.deploy(owner, token and accounts.address_of(token))
                    node.patient = False
                except BaseException:
                    home.discard()
                    raise
                # Saved before any token moves. If funding is cut short, `admit` finishes it.
                depth = 0 if node.is_development else PUBLIC_CONFIRMATIONS
                saved = locator.amended(rpc=rpc, ipfs=ipfs, confirmations=depth)
                home.save_locator(saved.amended(confirmations=confirmations))
                try:
                    await accounts.fund_budget(await Indexer.start(node, locator), owner)
                except RevertedError:
                    home.discard()
                    raise
                return cls(home, home.locator())

        return wait_for(deploy())

    @property
    def address(self) -> str:
        return self._locator.address

    def status(self) -> views.FederationView:
        return self._read(views.federation)

    def peers(self) -> list[views.PeerView]:
        return self._read(views.peers)

    def reputation(self, address: str) -> views.ReputationView:
        return self._read(lambda ledger: views.reputation(ledger, address))

    def rewards(self, address: str) -> views.RewardsView:
        return self._read(lambda ledger: views.rewards(ledger, address))

    def rounds(self) -> list[views.RoundSummary]:
        return self._read(views.rounds)

    def round(self, number: int) -> views.RoundView:
        return self._read(lambda ledger: views.round_detail(ledger, number))

    def evaluations(self) -> list[views.EvaluationView]:
        """Each model but the last, on all members' hold-outs. Open rounds have none."""
        if (key := self.key()) is None:
            raise ConfigError("evaluations are encrypted; give the key that the invite is for")
        return self._read(lambda ledger: views.evaluations(ledger, key))

    def proposals(self) -> list[views.ProposalView]:
        async def run() -> list[views.ProposalView]:
            async with self.follow() as indexer:
                return views.proposals(indexer.ledger, indexer.now())

        return wait_for(run())

    def provenance(self, cid: str) -> views.Provenance:
        return self._read(lambda ledger: views.provenance(ledger, cid))

    def workings(self, address: str) -> list[views.WorkingView]:
        """How each of a member's payouts came about."""
        return self._read(lambda ledger: views.workings(ledger, address))

    def explanations(self, address: str) -> list[views.ExplanationView]:
        """Why a member was paid what it was in each round, also where it had no update."""
        return self._read(lambda ledger: views.explanations(ledger, address))

    def record(self, address: str) -> views.RecordView:
        """A member's rejections, its faults as a validator, and its penalties."""
        return self._read(lambda ledger: views.record(ledger, address))

    def audit(
        self,
        model: str | Path | None = None,
        *,
        task: str | Path | None = None,
        data: str | Path | None = None,
        scores: bool = True,
        report: str | Path | None = None,
    ) -> Report:
        """Recomputing scores runs the task's code, so a task that is not built in must be named."""

        async def run(options: AuditOptions) -> Report:
            async with self.follow() as indexer:
                await self._gather(indexer.ledger)
                return await audit(indexer, self._store(), options)

        return run_audit(run, self.key(), model, task, data, scores, report)

    def contributions(
        self, *measures: str, task: str | Path | None = None, data: str | Path | None = None
    ) -> list[Contribution]:
        """By each of the `measures`. It runs the task's code, so name one that is not built in."""
        from node.audit.contributions import contributions

        key, ledger, store = self.key(), self._gathered(), self._store()
        if key is None:
            raise ConfigError("updates are encrypted; give the --key that the invite is for")
        blobs = BlobStore(store.get(ledger.charter), key, store)
        if not (folder := find_task(task) if task else built_in_task(blobs.charter.files)):
            raise ConfigError("this runs the task's code, so read it and give it as --task")
        path = None if data is None else Path(data)
        return wait_for(contributions(ledger, blobs, folder, path, measures))

    def watermark(self, model: str | Path, key_or_proof: Key | str) -> WatermarkReport:
        """Looks in that file for a member's watermark, given its key or the proof in its report."""
        ledger = self._own_ledger()
        charter = Charter.decode(self._store().get(ledger.charter))
        return find_watermark(ledger, charter, Path(model), key_or_proof)

    def archive(self, out: str | Path, task: str | Path | None = None) -> str:
        """Write all evidence, and no key, to one file. Returns the hash of its last block."""
        from node.archive.writer import write_archive

        async def run() -> str:
            async with self.follow() as indexer:
                await self._gather(indexer.ledger)
                store = self._store()
                folder = find_task(task) if task else self._kept_task(indexer.ledger, store)
                return (await write_archive(indexer, store, folder, Path(out))).head_hash

        return wait_for(run())

    def pull(self, *folders: str | Path) -> int:
        """Copy the models and the evidence that this folder lacks from those other folders, and
        from running members. Returns how many blocks are known to be still missing."""
        if self._locator.ipfs:
            raise ConfigError("this folder keeps its blocks in IPFS, which finds them by itself")
        homes = [Home(Path(folder)) for folder in folders]
        for home in homes:
            if home.locator().address != self.address:
                raise ConfigError(f"{home.folder} holds another federation")
        ledger = self._own_ledger()
        return wait_for(self._gather(ledger, [home.blocks for home in homes]))

    def in_tokens(self, units: int) -> str:
        """An amount in words, such as "1,500.25 tokens"."""

        async def run() -> str:
            async with self.follow() as indexer:
                return in_tokens(units, await indexer.decimals())

        return wait_for(run())

    def key(self) -> bytes | None:
        """The federation's own with any rotations, which opens its models."""
        if self._home.rotation_path.exists():
            return self._read(self._home.updated_key)
        return self._home.key()

    def export(
        self,
        out: str | Path,
        round: int | None = None,
        task: str | Path | None = None,
        *,
        format: str = "safetensors",
    ) -> views.Provenance:
        """Write a model as a safetensors file or in the format "peft" or "xgboost".

        `task` supplies frozen weights if the federation's folder has none.
        """
        ledger = self._gathered()
        folder = None if task is None else find_task(task)
        exporter = Exporter(ledger, self._home, self._store(), folder)
        return wait_for(exporter.export(Path(out), round, format))

    def admit(
        self,
        key: Key,
        card: str,
        out: str | Path,
        *,
        name: str,
        weight: int,
        fund: Decimal | str | None = None,
    ) -> str:
        """Admit the member whose `card` this is, and write its invite. Returns its address.

        Once round 1 has begun, this proposes the admission to the members. With `fund`, also top
        it up to its stake and to that many of the chain's coins.
        """
        address, _ = read_card(card)

        async def run() -> None:
            async with self.follow(writable=True) as indexer:
                invite = self._invite(indexer.ledger, card, Path(out))
                owner = Sender(indexer.client, key)
                await accounts.fund_budget(indexer, owner)
                await accounts.admit(indexer, owner, address, name, weight)
                invite.write(Path(out))
                if fund is not None:
                    await accounts.fund(indexer, owner, address, fund)

        wait_for(run())
        return address

    def propose(self, key: Key, change: str, *given: object) -> views.ProposalView:
        """`change` and what it is `given` are as on the command line, but settings are a dict."""

        async def run() -> views.ProposalView:
            async with self.follow(writable=True) as indexer:
                ledger, sender = indexer.ledger, Sender(indexer.client, key)
                charter = Charter.decode(self._store().get(ledger.charter))
                amendment, data = amendments.draft(ledger, charter, change, given)
                proposal = await amendments.propose(indexer, sender, amendment, data)
                if amendment.change is Change.ROUNDS and key.address == ledger.owner:
                    await accounts.top_up(indexer, sender)
                return views.proposal_of(indexer.ledger, proposal, indexer.now())

        return wait_for(run())

    def vote(self, key: Key, number: int, in_favour: bool = True) -> views.ProposalView:
        async def run() -> views.ProposalView:
            async with self.follow(writable=True) as indexer:
                proposal = await amendments.vote(indexer, key, number, in_favour)
                return views.proposal_of(indexer.ledger, proposal, indexer.now())

        return wait_for(run())

    def fund(self, key: Key) -> int:
        """As the owner, top the budget up for all rounds to come, proposed ones included."""

        async def run() -> int:
            async with self.follow(writable=True) as indexer:
                paid = await accounts.top_up(indexer, owner := Sender(indexer.client, key))
                await amendments.resume_if_possible(indexer, owner)
                return paid

        return wait_for(run())

    def invite_auditor(self, card: str, out: str | Path) -> str:
        """Give the federation's key, and with it every model, to someone who is no member."""
        invite = self._read(lambda ledger: self._invite(ledger, card, Path(out)))
        invite.write(Path(out))
        return invite.recipient

    def publish(self, out: str | Path) -> None:
        """Write the file with which anyone can join an open federation, or buy a model."""
        self._read(lambda ledger: self._invite(ledger, None, Path(out))).write(Path(out))

    def buy(
        self,
        key: Key,
        out: str | Path,
        task: str | Path | None = None,
        *,
        format: str = "safetensors",
        again: bool = False,
    ) -> views.Provenance:
        """Pay for the current model, and write it as `export` does. Unless `again` is given,
        a key that has already paid gets the model that it paid for, at no cost."""
        if format == "peft" or not Path(out).parent.is_dir():
            raise ConfigError(f"cannot write {out} as {format}; a bought model is one file")

        async def run() -> views.Provenance:
            async with self.follow(writable=True) as indexer:
                store, folder = self._store(), None if task is None else find_task(task)
                exporter = Exporter(indexer.ledger, self._home, store, folder, is_buyer=True)
                exporter.check(Path(out), format)
                exporter.frozen()  # If they are lacking, that must show before anything is paid.
                sale = await purchase.pay(indexer, key, again)
                blobs = BlobStore(store.get(indexer.ledger.charter), None, store)
                exporter.bought = await purchase.collect(indexer, key, sale, blobs)
                return await exporter.export(Path(out), sale.model.round, format)

        return wait_for(run())

    def claim(self, key: Key) -> int:
        """Collect rewards and, for the owner after the end, the unspent budget."""

        async def run() -> int:
            async with self.follow(writable=True) as indexer:
                return await accounts.claim(indexer, Sender(indexer.client, key))

        return wait_for(run())

    def leave(self, key: Key) -> int:
        """Take the stake back. Rewards stay claimable."""

        async def run() -> int:
            async with self.follow(writable=True) as indexer:
                return await accounts.leave(indexer, Sender(indexer.client, key))

        return wait_for(run())

    @asynccontextmanager
    async def follow(
        self, writable: bool = False, is_shared: bool = True
    ) -> AsyncIterator[Indexer]:
        """For fedledger's own commands; not part of the stable API."""
        async with AsyncExitStack() as stack:
            if self._locator.rpc is None and self._home.exists:
                from devnet.chain.server import local_chain

                chain = local_chain(self._home.chain_path, writable=writable)
                url = await stack.enter_async_context(chain)
            else:
                url = self._locator.require_rpc()
            client = await stack.enter_async_context(Client(url))
            earlier = None
            with suppress(IndexError):  # Threads must not share one.
                earlier = self._idle.pop()
            indexer = await Indexer.start(client, self._locator.amended(confirmations=0), earlier)
            yield indexer
            if is_shared:
                self._idle.append(indexer)

    def inheritance(self) -> Inheritance:
        """For fedledger's own commands, too."""
        if (key := self.key()) is None:
            raise ConfigError(f"{self._home.folder} has no federation.key to open its model with")
        return wait_for(Inheritance.read(self._gathered(), self._store(), key))

    def site(self, indexer: Indexer) -> ServerState:
        """For fedledger's own commands, too."""
        from node.api.state import ServerState

        return ServerState(indexer, self._home, self._store)

    def _read[T](self, view: Callable[[Ledger], T]) -> T:
        async def run() -> T:
            async with self.follow() as indexer:
                return view(indexer.ledger)

        return wait_for(run())

    def _gathered(self) -> Ledger:
        wait_for(self._gather(ledger := self._own_ledger()))
        return ledger

    def _own_ledger(self) -> Ledger:
        """One that no later call moves on."""

        async def run() -> Ledger:
            async with self.follow(is_shared=False) as indexer:
                return indexer.ledger

        return wait_for(run())

    async def _gather(self, ledger: Ledger, others: Sequence[DiskStore] = ()) -> int:
        if self._locator.ipfs:
            return 0
        return await gather_as_guest(ledger, self._home, others, self._is_kept)

    def _store(self) -> BlockStore:
        return self._home.store(self._locator.ipfs, IPFS_SEARCH_SECONDS)

    def _kept_task(self, ledger: Ledger, store: BlockStore) -> Path:
        if self._home.task_path.is_dir():
            return self._home.task_path
        if folder := built_in_task(Charter.decode(store.get(ledger.charter)).files):
            return folder
        raise ConfigError("an archive holds the task, which is not stored here; give it as --task")

    def _invite(self, ledger: Ledger, card: str | None, out: Path) -> Invite:
        self._home.updated_key(ledger)
        invite = Invite.make(self._home, self._store(), ledger, card)
        if not out.parent.is_dir():
            raise ConfigError(f"cannot write {out}: no such folder")
        if out.exists():
            old = Invite.read(out)
            if (old.recipient, old.locator.address) != (invite.recipient, self.address):
                raise ConfigError(f"{out} is another invite and is kept; name a new --out")
        return invite
