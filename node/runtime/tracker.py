"""Keeps a node's own learning curve and traffic, for its dashboard."""

from collections import Counter
from contextlib import suppress

from node.errors import TaskError
from node.learning.evaluation import evaluate_holdout
from node.round.handler import RoundHandler
from node.storage.home import Home
from node.storage.observations import Measure, Observations, flows_of
from node.system.concurrency import Compute


class Tracker:
    def __init__(self, home: Home, handler: RoundHandler, compute: Compute) -> None:
        self._home, self._handler, self._compute = home, handler, compute
        self._seen = Observations.read(home).model_copy(update={"source": "holdout"})
        self._earlier = Counter({(f.source, f.target): f.bytes for f in self._seen.traffic})
        self._measured: object = None

    async def run(self) -> None:
        while True:
            await self.note()
            await self._handler.indexer.next_change()

    async def note(self) -> None:
        """Measures the current model once the node has pulled it for its own reasons."""
        handler, seen = self._handler, self._seen
        record, model = handler.fetcher.current or (None, None)
        if record is None or model is None or record == self._measured:
            return
        with suppress(TaskError):  # A metric that fails is no reason to stop taking part.
            found = await self._compute(
                lambda: evaluate_holdout(handler.learner, model.tensors, record.round or 1)
            )
            earlier = [one for one in seen.rounds if one.round < record.round]
            seen.rounds = [
                *earlier,
                Measure(
                    round=record.round, accuracy=found.value, metric=found.metric, **found._asdict()
                ),
            ]
        self._measured = record
        seen.traffic = flows_of((self._earlier + handler.overlay.mesh.traffic).items())
        with suppress(OSError):  # A full disk must not cost the member a reveal.
            seen.save(self._home)
