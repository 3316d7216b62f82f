"""The devnet's peers: their names, keys, data and behaviour."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import torch

from devnet.misbehave import Behaviour
from devnet.misbehave.cheat import Cheat, cheat_type
from devnet.options import Options
from devnet.pace import Pace, deal_paces
from devnet.partition import Partition
from node.config.settings import MAX_WEIGHT, Settings
from node.errors import DataError
from node.identity.keys import Key
from node.learning.data.samples import LocalData, Samples, load_shared, with_class_shares
from node.learning.model.network import seed_everything, to_numpy
from node.learning.tasks.loader import Task

TEST_SHARE = 0.2
MAX_TEST_SAMPLES = 10_000
FINGERPRINT_SAMPLES = 32


@dataclass(frozen=True)
class PeerSpec:
    name: str
    key: Key
    behaviour: Behaviour
    cheat: type[Cheat] | None
    local_data: LocalData
    weight: int
    pace: Pace
    task: Task
    """Its own copy of the code, as on a machine of its own."""


@dataclass(frozen=True)
class PeerSpecs:
    peers: list[PeerSpec]
    test: list[Samples]
    """Seen by no peer."""
    settings: Settings

    @classmethod
    def assemble(cls, options: Options, task: Task, settings: Settings) -> Self:
        seed_everything(options.seed)
        paths: Sequence[Path | None] = options.data or [None]
        tasks, untouched = (
            [task, *(Task(task.folder) for _ in range(options.peer_count - 1))],
            task.state(),
        )
        sources = [
            Samples.load(own, "load_data", path) for own, path in zip(tasks, paths, strict=False)
        ]
        if task.hook("load_test"):
            test = [Samples.load(task, "load_test", paths[0])]
        else:
            limit = max(MAX_TEST_SAMPLES // len(sources), 1)
            counts = [min(max(int(len(source) * TEST_SHARE), 1), limit) for source in sources]
            splits = [
                s.split(count, options.seed) for s, count in zip(sources, counts, strict=True)
            ]
            test, sources = map(list, zip(*splits, strict=True))
        shared = load_shared(task, paths[0])
        if task.state() != untouched:  # Loading sets variables, which the other hooks may need.
            for own in tasks[len(paths) :]:
                own.dataset("load_data", paths[0])
            for own in tasks[1:]:
                load_shared(own, paths[0])
        with task.running("reading its samples"):
            unshared = [] if settings.secure_aggregation else sources  # Its peers count their own.
            settings = with_class_shares(settings, [shared] if shared else unshared)
            if len(sources) == 1:
                (whole,), partition = sources, Partition.parse(options.partition or "iid")
                classes = None if partition.kind == "iid" else whole.classes
                parts = partition.deal(len(whole), classes, options.peer_count, options.seed)
                sources = [whole.take(part) for part in parts]
        scale = min(MAX_WEIGHT / max(*map(len, sources), 1), 1)
        peers, paces = [], deal_paces(options, settings, [*map(len, sources)])
        for index, (samples, behaviour) in enumerate(zip(sources, options.behaviours, strict=True)):
            name = f"peer-{index}"
            try:
                own_samples = replace(samples, collate=tasks[index].hook("collate"))
                local_data = LocalData.of(own_samples, shared, settings)
            except DataError as error:
                raise DataError(f"{paths[index]}, less its test data: {error}") from None
            weight = max(int(len(samples) * scale), 1)
            key, cheat = options.key(name), cheat_type(behaviour, settings)
            peers.append(
                PeerSpec(
                    name, key, behaviour, cheat, local_data, weight, paces[index], tasks[index]
                )
            )
        return cls(peers, test, settings)

    def fingerprint(self) -> str:
        """A hash of some of each peer's samples, which only a holder of the data can compute."""
        seed_everything(0)
        hasher = hashlib.sha256()
        for peer in self.peers:
            batch, _ = next(peer.local_data.train.chunks(FINGERPRINT_SAMPLES))
            for tensor in _tensors_in(batch):
                hasher.update(to_numpy(tensor).tobytes())
        return hasher.hexdigest()

    def spread(self, workers: int) -> list[list[PeerSpec]]:
        """Largest first, each to the worker with the least to do."""
        groups: dict[object, list[PeerSpec]] = {}
        for peer in self.peers:
            together = peer.cheat and peer.cheat.pools_updates
            groups.setdefault(peer.behaviour if together else peer.name, []).append(peer)
        loads: list[list[PeerSpec]] = [[] for _ in range(min(workers, len(groups)))]
        for group in sorted(groups.values(), key=_work, reverse=True):
            min(loads, key=_work).extend(group)
        return loads


def _work(peers: Sequence[PeerSpec]) -> int:
    return sum(peer.weight for peer in peers)


def _tensors_in(batch: object) -> Iterator[torch.Tensor]:
    if isinstance(batch, torch.Tensor):
        yield batch.to_dense()
    elif isinstance(batch, list | tuple):
        for part in batch:
            yield from _tensors_in(part)
    elif isinstance(batch, Mapping):
        yield from _tensors_in(list(batch.values()))
    elif hasattr(batch, "__dict__"):
        yield from (part for part in vars(batch).values() if isinstance(part, torch.Tensor))
