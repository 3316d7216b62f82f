"""What users see of a ledger, in REST, the Python API and `--json`."""

from node.views.attempts import RoundSummary, RoundView, round_detail, rounds
from node.views.evaluation import EvaluationView, evaluations
from node.views.explanations import ExplanationView, explanations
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
from node.views.proposals import ProposalView, proposal_of, proposals
from node.views.track_record import RecordView, record

__all__ = [
    "EvaluationView",
    "ExplanationView",
    "FederationView",
    "PeerView",
    "ProposalView",
    "Provenance",
    "RecordView",
    "ReputationView",
    "RewardsView",
    "RoundSummary",
    "RoundView",
    "WorkingView",
    "evaluations",
    "explanations",
    "federation",
    "peer",
    "peers",
    "proposal_of",
    "proposals",
    "provenance",
    "provenance_of",
    "record",
    "reputation",
    "rewards",
    "round_detail",
    "rounds",
    "workings",
]
