"""How an update's levels are laid out. A federation's updates all have one size."""

from collections.abc import Callable, Iterator, Mapping
from typing import Protocol

from node.config.choices import COMPRESSIONS, Registry
from node.config.settings import Settings
from node.learning.model.schema import Array, Data, Readable, Schema, TensorSpec

Change = Callable[[TensorSpec], Array]
"""Gives a parameter's change as a flat array, which may be overwritten."""


class Layout(Protocol):
    peak: int
    """The level of each tensor's largest change."""
    lossy: bool
    """So much that a member carries what was left out into its next update."""

    def size(self, schema: Schema) -> int: ...

    def thin(self, schema: Schema, change: Change) -> Change:
        """Sets to zero what will not be sent."""

    def write(self, schema: Schema, levels: Mapping[str, Readable]) -> Iterator[memoryview]: ...

    def read(self, schema: Schema, data: Data, at: int) -> Mapping[str, Readable]: ...


def layout_of(settings: Settings) -> Layout:
    registry = (
        Registry("node.legacy", {}) if settings.compression.startswith("wide-") else COMPRESSIONS
    )
    layout: Layout = registry.load(settings.compression)()
    return layout
