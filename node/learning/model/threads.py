"""How many threads torch and NumPy compute on."""

from collections.abc import Iterator
from contextlib import contextmanager

import threadpoolctl
import torch

from node.learning.model.schema import Schema

FEW_PARAMETERS = 50_000


def use_one_thread() -> None:
    """Results then do not depend on the number of cores."""
    torch.set_num_threads(1)
    threadpoolctl.threadpool_limits(1)


@contextmanager
def fitting_threads(schema: Schema) -> Iterator[None]:
    """Both libraries' threads spin after a job, and scoring alternates between the two, so NumPy
    gets one. So does torch, if the model is too small to share out and has no convolutions."""
    few = sum(spec.size for spec in schema.tensors) < FEW_PARAMETERS
    flat, before = all(len(spec.shape) <= 2 for spec in schema.tensors), torch.get_num_threads()
    # By the name in NumPy's wheels, as any other BLAS may be torch's own.
    with threadpoolctl.ThreadpoolController().select(prefix="libscipy_openblas").limit(limits=1):
        torch.set_num_threads(1 if few and flat else before)
        try:
            yield
        finally:
            torch.set_num_threads(before)
