"""Ways to deal one dataset out to peers."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from node.errors import ConfigError, DataError

Rows = NDArray[np.int64]
MIN_SAMPLES = 4


@dataclass(frozen=True)
class Partition:
    kind: str
    parameter: float = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        kind, _, argument = (part.strip() for part in text.lower().partition(":"))
        try:
            if kind == "iid" and not argument:
                return cls(kind)
            if kind == "dirichlet" and 0 < float(argument) < math.inf:
                return cls(kind, float(argument))
            if kind == "labels" and int(argument) > 0:
                return cls(kind, int(argument))
        except ValueError:
            pass
        raise ConfigError(
            f"--partition {text!r}: use iid, dirichlet:ALPHA (above 0) or labels:COUNT (1 or more)"
        )

    def deal(self, size: int, classes: Rows | None, peers: int, seed: int) -> list[Rows]:
        """Each of `size` positions goes to exactly one peer, and no peer goes short."""
        if size < peers * MIN_SAMPLES:
            raise DataError(
                f"{size} training samples are too few for {peers} peers, "
                f"who need {MIN_SAMPLES} each; use fewer --peers"
            )
        generator = np.random.default_rng(seed)
        if self.kind == "iid":
            return np.array_split(generator.permutation(size), peers)
        if classes is None:
            raise ConfigError(f"--partition {self.kind} needs one class a sample; use iid")
        labels = np.unique(classes)
        owners = np.empty(size, np.int64)
        for label, share in zip(labels, self._shares(len(labels), peers, generator), strict=True):
            rows = generator.permutation(np.flatnonzero(classes == label))
            ends = np.rint(np.cumsum(share / share.sum()) * len(rows))
            owners[rows] = np.searchsorted(ends, np.arange(len(rows)), side="right")
        while (counts := np.bincount(owners, minlength=peers)).min() < MIN_SAMPLES:
            if self.kind == "labels":
                raise DataError("some classes are too small to share out; use fewer --peers")
            owners[generator.choice(np.flatnonzero(owners == counts.argmax()))] = counts.argmin()
        return [np.flatnonzero(owners == peer) for peer in range(peers)]

    def _shares(
        self, labels: int, peers: int, generator: np.random.Generator
    ) -> NDArray[np.float64]:
        if self.kind == "dirichlet":
            return generator.dirichlet(np.full(peers, self.parameter), labels)
        each = int(self.parameter)
        if not each <= labels <= each * peers:
            raise ConfigError(
                f"--partition labels:{each} cannot spread {labels} classes over {peers} peers; "
                f"give each between {math.ceil(labels / peers)} and {labels}"
            )
        shares = np.zeros((labels, peers))
        for peer in range(peers):
            least_held = np.argsort(shares.sum(axis=1) + generator.random(labels))
            shares[least_held[:each], peer] = 1
        return shares
