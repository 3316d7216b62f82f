"""Every parameter's change, in 8 bits."""

from node.learning.compression import Layout
from node.learning.compression.int16 import Dense


def int8() -> Layout:
    return Dense("int8", 127, lossy=True)
