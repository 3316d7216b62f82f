"""What users see of a ledger, in REST, the Python API and `--json`."""

from node.views.attempts import RoundSummary, RoundView, round_detail, rounds
from node.views.lineage import Provenance, provenance, provenance_of
from node.views.members import (
    PeerView,
    ReputationView,
    RewardsView,
    peer,
    peers,
    reputation,
    rewards,
)
from node.views.overview import FederationView, federation
from node.views.pay import WorkingView, workings

__all__ = [
    "FederationView",
    "PeerView",
    "Provenance",
    "ReputationView",
    "RewardsView",
    "RoundSummary",
    "RoundView",
    "WorkingView",
    "federation",
    "peer",
    "peers",
    "provenance",
    "provenance_of",
    "reputation",
    "rewards",
    "round_detail",
    "rounds",
    "workings",
]
