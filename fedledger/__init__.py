"""Federated learning with no server to trust. docs/api.md describes this API."""

import importlib
import os
from typing import TYPE_CHECKING, Any

# The faster of the two Keccak libraries; eth-hash would pick the other.
os.environ.setdefault("ETH_HASH_BACKEND", "pysha3")

if TYPE_CHECKING:
    from fedledger.auditing import audit_archive
    from fedledger.errors import FedledgerError
    from fedledger.federation import Federation
    from fedledger.member import check_node, run_node
    from fedledger.prediction import predict
    from fedledger.scaffold import init_task
    from fedledger.simulation import run_devnet
    from fedledger.sweep.runner import run_sweep
    from node.identity.keys import Key
    from node.learning.table.table import Table
    from node.learning.table.tree_table import TreeTable
    from node.learning.training.methods.ifca import Clusters
    from node.runtime.startup import NodeConfig

__all__ = [
    "Clusters",
    "Federation",
    "FedledgerError",
    "Key",
    "NodeConfig",
    "Table",
    "TreeTable",
    "audit_archive",
    "check_node",
    "init_task",
    "predict",
    "run_devnet",
    "run_node",
    "run_sweep",
]

_HOMES = {
    "Clusters": "node.learning.training.methods.ifca",
    "Federation": "fedledger.federation",
    "FedledgerError": "fedledger.errors",
    "Key": "node.identity.keys",
    "NodeConfig": "node.runtime.startup",
    "Table": "node.learning.table.table",
    "TreeTable": "node.learning.table.tree_table",
    "audit_archive": "fedledger.auditing",
    "check_node": "fedledger.member",
    "init_task": "fedledger.scaffold",
    "predict": "fedledger.prediction",
    "run_devnet": "fedledger.simulation",
    "run_node": "fedledger.member",
    "run_sweep": "fedledger.sweep.runner",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without torch."""
    if name not in _HOMES:
        raise AttributeError(f"module 'fedledger' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
