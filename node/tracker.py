"""Keeps a node's own learning curve and traffic, for its dashboard."""

import asyncio
from collections import Counter
from concurrent.futures import Executor
from contextlib import suppress

from node.conduct import Conduct
from node.errors import TaskError
from node.home import Home
from node.observations import Measure, Observations, flows_of


class Tracker:
    def __init__(self, home: Home, conduct: Conduct, compute: Executor) -> None:
        self._home, self._conduct, self._compute = home, conduct, compute
        self._seen = Observations.read(home).model_copy(update={"source": "holdout"})
        self._earlier = Counter({(f.source, f.target): f.bytes for f in self._seen.traffic})
        self._measured: object = None

    async def run(self) -> None:
        while True:
            await self.note()
            await self._conduct.follower.next_change()

    async def note(self) -> None:
        """Measures the current model once the node has pulled it for its own reasons."""
        conduct, seen = self._conduct, self._seen
        record, model = conduct.collector.current or (None, None)
        if record is None or model is None or record == self._measured:
            return
        with suppress(TaskError):  # A metric that fails is no reason to stop taking part.
            job = self._compute.submit(conduct.learner.measure, model.tensors)
            loss, metric = await asyncio.wrap_future(job)
            earlier = [one for one in seen.rounds if one.round < record.round]
            seen.rounds = [*earlier, Measure(round=record.round, accuracy=metric, loss=loss)]
        self._measured = record
        seen.traffic = flows_of((self._earlier + conduct.overlay.mesh.traffic).items())
        with suppress(OSError):  # A full disk must not cost the member a reveal.
            seen.save(self._home)
