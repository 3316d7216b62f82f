"""Gets a round's base model and updates over the overlay, and decides whether to trust them."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from random import SystemRandom

from fedledger.errors import FedledgerError
from node.chain.indexer import Indexer
from node.chain.records import ModelRecord, Round
from node.learning.aggregation.aggregate import check_moments
from node.learning.model.codec import Model, State, Update, check_finite
from node.storage.blob_store import BlobStore
from p2p.errors import BlockAlteredError, BlockMissingError, MalformedError
from p2p.overlay import Overlay
from p2p.reader import Fetch

log = logging.getLogger(__name__)

ASK_VALIDATORS_SECONDS = 1.0
"""Then an update is also sought from the other validators, so that serving some is serving all."""

type Verify = Callable[[ModelRecord, Model, Model], None]


class RefusedModelError(FedledgerError):
    """The committee attested a model that no honest one could have made."""


@dataclass
class _Held:
    record: ModelRecord
    model: Model
    state: State | None = None


class Fetcher:
    def __init__(
        self, indexer: Indexer, blobs: BlobStore, overlay: Overlay, verify: Verify
    ) -> None:
        self._verify = verify
        self._indexer, self._blobs, self._overlay = indexer, blobs, overlay
        self._held: _Held | None = None
        self._own: _Held | None = None
        self._refused: dict[ModelRecord, str] = {}
        self._updates: dict[object, Update] = {}

    @property
    def current(self) -> tuple[ModelRecord, Model] | None:
        """The model that was last pulled and found sound."""
        return (self._held.record, self._held.model) if self._held else None

    def last_trusted(self, record: ModelRecord) -> ModelRecord:
        """The model to revert to from `record`."""
        earlier = record.lineage()[:-1] or self._indexer.ledger.models[:1]
        return next(r for r in reversed(earlier) if r not in self._refused or r is earlier[0])

    def start_round(self) -> None:
        self._updates.clear()
        self._overlay.start_round()

    def foresee(self, record: ModelRecord, model: Model) -> None:
        """This member's own aggregate: if it is attested, there is nothing to read or check."""
        self._own = _Held(record, model)

    async def model(self, record: ModelRecord) -> Model:
        return (await self._hold(record, whole=False)).model

    async def state(self, record: ModelRecord) -> State:
        held = await self._hold(record, whole=True)
        return held.state or State(held.model, {})

    async def _hold(self, record: ModelRecord, whole: bool) -> _Held:
        if record.base in self._refused:
            self._refused.setdefault(record, "it builds on a refused model")
        if record not in self._refused:
            try:
                return await self._complete(record, whole)
            except MalformedError as error:
                self._refused[record] = str(error)
        reason = self._refused[record]
        raise RefusedModelError(f"refusing model {record.cid} of round {record.round}: {reason}")

    async def _complete(self, record: ModelRecord, whole: bool) -> _Held:
        blobs = self._blobs
        held = next((one for one in (self._held, self._own) if one and one.record == record), None)
        if held is None:
            # Everyone wants the model, so it spreads from neighbour to neighbour.
            fetch = self._from(lambda: record.attesters, direct=False)
            held = _Held(record, await blobs.read_model(record, fetch))
            await self._check(record, held.model)
        # IPFS can pin only a whole blob.
        if (whole or blobs.store.is_remote) and held.state is None:
            # In an order of each validator's own, which spreads the load.
            anyone = SystemRandom().sample(record.attesters, len(record.attesters))
            fetch = self._from(lambda: anyone, direct=True)
            state = await blobs.read_state(record, held.model, fetch)
            await blobs.run(check_moments, state)
            await blobs.run(blobs.store.pin, record.cid)
            held.state = state
        if held is not self._held:
            self._held, self._own = held, None
            self._overlay.announce([record.cid])
        return held

    async def update(self, round_: Round, author: int, base: Model) -> Update:
        root = round_.manifests[author]
        place = (round_.attempt, author, root)
        if place not in self._updates:
            first, ask_all = round_.appeal_of or round_, time.monotonic() + ASK_VALIDATORS_SECONDS

            def holders() -> list[int]:
                validators = round_.committee if time.monotonic() > ask_all else round_.commitments
                return [author, *first.commitments, *validators]

            fetch, ledger = self._from(holders, direct=True), self._indexer.ledger
            update = await self._blobs.read_update(ledger, round_, author, base, fetch)
            await self._blobs.run(self._blobs.store.pin, root)
            self._updates[place] = update
        return self._updates[place]

    def from_author(self, author: int, round_: Round) -> Fetch:
        """Or soon from any validator of the round."""
        ask_all = time.monotonic() + ASK_VALIDATORS_SECONDS
        return self._from(
            lambda: [author, *(round_.committee if time.monotonic() > ask_all else ())], direct=True
        )

    def from_holders(self, round_: Round) -> Fetch:
        """What all authors want, and all validators have, spreads from neighbour to neighbour."""
        return self._from(lambda: round_.committee, direct=False)

    async def available(self, round_: Round, base: Model, seconds: float) -> dict[int, Update]:
        """The well-formed updates that arrive within `seconds`."""

        async def attempt(author: int) -> Update | None:
            try:
                async with asyncio.timeout(seconds):
                    return await self.update(round_, author, base)
            except (MalformedError, BlockMissingError, TimeoutError) as error:
                address = self._indexer.ledger.members[author].address
                reason = str(error) or "it did not arrive in time"
                log.warning("round %d: rejecting %s's update: %s", round_.number, address, reason)
                return None

        updates = await asyncio.gather(*map(attempt, round_.authors))
        return {a: u for a, u in zip(round_.authors, updates, strict=True) if u is not None}

    async def _check(self, record: ModelRecord, model: Model) -> None:
        """Against the model before; a member that missed that one can only check finiteness."""
        blobs = self._blobs
        before = self._held.model if self._held and self._held.record == record.base else None
        if before is None and record.base is not None:
            with suppress(BlockMissingError, BlockAlteredError):
                before = await blobs.read_model(record.base)
        if before is not None:
            await blobs.run(self._verify, record, before, model)
        elif record.round:
            first = await blobs.read_model(self._indexer.ledger.models[0])
            check_finite(model.tensors, first.tensors)

    def _from(self, holders: Callable[[], Iterable[int]], direct: bool) -> Fetch:
        def addresses() -> list[str]:
            return self._indexer.ledger.addresses(holders())

        return lambda root, cids, take: self._overlay.fetch(root, cids, addresses, take, direct)
