"""How an update's levels are laid out. A federation's updates all have one size."""

from collections.abc import Callable, Iterator, Mapping
from typing import Protocol

from node.choices import COMPRESSIONS
from node.learning.schema import Array, Data, Readable, Schema, TensorSpec
from node.settings import Settings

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
    layout: Layout = COMPRESSIONS.load(settings.compression)()
    return layout
