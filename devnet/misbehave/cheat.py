"""What misbehaving peers have in common."""

import pkgutil
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from devnet.misbehave import NEED_OPEN_UPDATES, NEED_SECURE_AGGREGATION, Behaviour
from devnet.news import News
from node.chain.indexer import Indexer
from node.chain.records import Round
from node.config.settings import Settings
from node.errors import ConfigError
from node.identity.keys import Key
from node.learning.data.samples import LocalData, Samples
from node.learning.model.codec import Model, encode_update
from node.learning.model.schema import Array, Tensors
from node.learning.training.learner import Learner
from node.learning.trees.site import Site
from node.round.families.interface import ModelFamily
from node.round.families.trees import BoostedTrees
from node.round.handler import Resources, RoundHandler


@dataclass
class Coalition:
    """The peers of one misbehaviour."""

    name: str
    addresses: Collection[str]
    strength: float | None
    tell: Callable[[News], None]
    """To the launcher, so that nobody waits for a peer that will not act."""
    present: list[Cheat] = field(default_factory=list)
    """Those in this process."""
    pooled: dict[int, Array] = field(default_factory=dict)


class Cheat(RoundHandler):
    default_strength: ClassVar[float | None] = None
    """None if it takes no strength."""
    max_strength: ClassVar[float] = 1e6
    pools_updates: ClassVar[bool] = False
    """Then the whole coalition runs in one process."""
    site_type: ClassVar[type[Site] | None] = None
    """What it does in place of `make_update` when trees are grown."""

    def __init__(
        self, key: Key, indexer: Indexer, resources: Resources, coalition: Coalition
    ) -> None:
        super().__init__(key, indexer, resources)
        self.coalition = coalition
        self.strength = (
            self.default_strength if coalition.strength is None else coalition.strength
        ) or 0.0
        coalition.present.append(self)
        self.learner = self._learner_with(self.spoil(self.learner.local_data))

    def make_family(self) -> ModelFamily:
        family = super().make_family()
        is_changed = self.site_type and isinstance(family, BoostedTrees)
        return BoostedTrees(self.blobs.charter, self.site_type or Site) if is_changed else family

    def spoil(self, local_data: LocalData) -> LocalData:
        return local_data

    def is_friend(self, member: int) -> bool:
        return self.ledger.members[member].address in self.coalition.addresses

    def random(self, round_: Round) -> np.random.Generator:
        return np.random.default_rng(self.batch_seed(round_))

    def learner_of(self, samples: Samples) -> Learner:
        return self._learner_with(self.learner.local_data._replace(train=samples))

    def flat(self, tensors: Tensors) -> Array:
        parts = [tensors[spec.name].ravel() for spec in self.blobs.schema.parameters]
        return np.concatenate(parts, dtype=np.float32)

    def honest_change(self, round_: Round, base: Model) -> Array:
        trained = self.learner.train(base.tensors, self.batch_seed(round_), self.context(round_))
        return self.flat(trained) - self.flat(base.tensors)

    def coalition_changes(self, round_: Round, base: Model) -> Array:
        """A row for each of the coalition: they cannot see anyone else's update of this round."""
        if round_.attempt not in self.coalition.pooled:
            cheats = sorted(self.coalition.present, key=lambda cheat: cheat.me)
            changes = np.stack([cheat.honest_change(round_, base) for cheat in cheats])
            self.coalition.pooled = {round_.attempt: changes}
        return self.coalition.pooled[round_.attempt]

    def disguised(self, round_: Round, change: Array, share: float = 0.2) -> Array:
        return np.asarray(change + self.noise_like(round_, change, share))

    def noise_like(self, round_: Round, vector: Array, share: float) -> Array:
        """Of `share` times its norm."""
        deviation = share * np.linalg.norm(vector) / vector.size**0.5
        return np.asarray(self.random(round_).standard_normal(vector.size, np.float32) * deviation)

    def update_of(self, base: Model, change: Array) -> bytes:
        moved, at = dict(base.tensors), 0
        for spec in self.blobs.schema.parameters:
            moved[spec.name] = moved[spec.name] + change[at : at + spec.size].reshape(spec.shape)
            at += spec.size
        return encode_update(self.blobs.schema, base.tensors, moved, self.learner.layout)

    def _learner_with(self, local_data: LocalData) -> Learner:
        own = self.learner
        return Learner(own.network, own.settings, local_data, own.mixed_precision)


def scaled_site(factor: float) -> type[Site]:
    """Its first derivatives are multiplied, in its histograms and in its update alike."""

    class Scaled(Site):
        def derivatives(self, margins: Array, targets: Array) -> tuple[Array, Array]:
            gradients, hessians = super().derivatives(margins, targets)
            return factor * gradients, hessians

    return Scaled


def cheat_type(behaviour: Behaviour, settings: Settings) -> type[Cheat] | None:
    """None for an honest peer."""
    kind: type[Cheat] | None = pkgutil.resolve_name(behaviour.path) if behaviour.path else None
    is_secure = settings.secure_aggregation
    if kind and settings.trees and kind.make_update is not Cheat.make_update and not kind.site_type:
        raise ConfigError(f"--misbehave {behaviour.name} needs a neural network")
    if behaviour.name == "garble" and not settings.trees:
        raise ConfigError("--misbehave garble needs trees")
    if behaviour.name in (NEED_OPEN_UPDATES if is_secure else NEED_SECURE_AGGREGATION):
        needed = str(not is_secure).lower()
        raise ConfigError(f"--misbehave {behaviour.name} needs secure_aggregation = {needed}")
    if behaviour.strength is not None:
        if kind is None or kind.default_strength is None:
            raise ConfigError(f"--misbehave {behaviour.name} takes no strength")
        if behaviour.strength > kind.max_strength:
            raise ConfigError(f"--misbehave {behaviour}: the most is {kind.max_strength:g}")
    return kind
