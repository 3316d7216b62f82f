"""Proposals to amend the federation."""

import json
from typing import Literal

from pydantic import BaseModel

from node.chain.ledger import Ledger
from node.chain.proposals import Change, Proposal
from node.config.amending import decode_changes


class ProposalView(BaseModel):
    number: int
    change: str
    summary: str
    proposer: str
    status: Literal["open", "expired", "passed", "enacted", "lapsed"]
    """One that has passed is enacted before the next round, or lapses if it no longer applies."""
    in_favour: list[str]
    against: list[str]
    expires: int
    after_round: int | None
    """How many rounds had settled when it was enacted."""


def proposals(ledger: Ledger, now: float) -> list[ProposalView]:
    """`now` is by the chain's clock."""
    return [proposal_of(ledger, one, now) for one in ledger.proposals]


def proposal_of(ledger: Ledger, proposal: Proposal, now: float) -> ProposalView:
    undecided: Literal["open", "expired"] = "expired" if proposal.has_expired(now) else "open"
    votes = proposal.votes
    return ProposalView(
        number=proposal.number,
        change=proposal.amendment.change.label,
        summary=summary_of(ledger, proposal),
        proposer=proposal.proposer,
        status=("passed" if proposal.has_passed else undecided)
        if proposal.is_applied is None
        else ("enacted" if proposal.is_applied else "lapsed"),
        in_favour=ledger.addresses(member for member in votes if votes[member]),
        against=ledger.addresses(member for member in votes if not votes[member]),
        expires=proposal.expires,
        after_round=proposal.after_round,
    )


def summary_of(ledger: Ledger, proposal: Proposal) -> str:
    change, account, successor, amount, name = proposal.amendment
    who = (
        f"{name if proposal.subject is None else ledger.members[proposal.subject].name} ({account})"
    )
    rotation = ", and rotate the federation's key" * bool(proposal.rotation)
    settings = decode_changes(proposal.data).items() if change is Change.SETTINGS else ()
    return {
        Change.ADMIT: f"Admit {who} with a weight of {amount:,}",
        Change.REMOVE: f"Remove {who}{rotation}",
        Change.REPLACE_KEY: f"Give the stake and record of {who} to {successor}{rotation}",
        Change.WEIGHT: f"Change the weight of {who} to {amount:,}",
        Change.SETTINGS: "Set " + ", ".join(f"{k} = {json.dumps(v)}" for k, v in settings),
        Change.ROUNDS: f"Add {amount:,} round{'s' * (amount != 1)}",
        Change.END: "End the federation now",
    }[change]
