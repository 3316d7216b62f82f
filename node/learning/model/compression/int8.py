"""Every parameter's change, in 8 bits."""

from node.learning.model.compression import Layout
from node.learning.model.compression.int16 import Dense


def int8() -> Layout:
    return Dense("int8", 127, lossy=True)
