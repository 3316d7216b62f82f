"""Trains honestly, but serves its update to the first validator that asks and to no other."""

import itertools
from collections.abc import Iterator

from devnet.misbehave.cheat import Cheat
from node.chain.records import Round
from p2p.cid import Cid
from p2p.overlay import Overlay


class _Stingy(Overlay):
    rationed: dict[Cid, Iterator[int]] | None = None

    async def serve(self, cid: Cid, route: list[str]) -> bytes | None:
        block = await super().serve(cid, route)
        count = (self.rationed or {}).get(cid)
        return None if block and count and next(count) else block


class Withhold(Cheat):
    overlay_type = _Stingy
    overlay: _Stingy

    async def publish(self) -> None:
        if self.ledger.attempts:
            self._ration(self.ledger.round)
        await super().publish()

    def _ration(self, round_: Round) -> None:
        blob = self.journal.update(round_)
        if blob and blob.root not in (self.overlay.rationed or {}):
            self.overlay.rationed = {cid: itertools.count() for cid in blob.blocks}
