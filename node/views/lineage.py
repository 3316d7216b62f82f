"""Where a model came from."""

from pydantic import BaseModel

from node.chain.ledger import Ledger
from node.chain.proposals import Predecessor
from node.chain.records import ModelRecord
from node.errors import NotFoundError
from node.views.common import Amount
from p2p.cid import DAG_CBOR, Cid


class Contributor(BaseModel):
    address: str
    name: str
    manifest: str
    share: float
    reward: Amount


class Ancestor(BaseModel):
    round: int
    model: str


class Origin(BaseModel):
    """A model of an earlier federation."""

    chain_id: int
    federation: str
    round: int
    model: str


class Provenance(BaseModel):
    model: str
    digest: str
    federation: str
    chain_id: int
    charter: str
    round: int
    block: int
    transaction: str
    attesters: list[str]
    contributors: list[Contributor]
    lineage: list[Ancestor]
    predecessor: Origin | None = None
    """From which the lineage starts, as the owner has stated. The audit checks it."""


def model_named(ledger: Ledger, cid: str) -> ModelRecord:
    wanted = Cid.parse(cid)
    for record in ledger.models:
        if record.cid == wanted:
            return record
    raise NotFoundError(f"{wanted} is not a model of this federation")


def provenance(ledger: Ledger, cid: str) -> Provenance:
    return provenance_of(ledger, model_named(ledger, cid))


def provenance_of(ledger: Ledger, record: ModelRecord) -> Provenance:
    event, contributors = ledger.created, []
    if record.round:
        round_ = ledger.settled[record.round - 1]
        event = round_.closed or event
        paid = {payout.member: payout.reward for payout in round_.payouts}
        accepted = [ledger.members[author] for author in round_.accepted]
        total = sum(round_.weights.values())
        contributors = [
            Contributor(
                address=member.address,
                name=member.name,
                manifest=str(round_.blobs.get(member.id, "")),
                share=round_.weights[member.id] / total,
                reward=paid[member.id],
            )
            for member in accepted
        ]
    return Provenance(
        model=str(record.cid),
        digest=record.digest.hex(),
        federation=ledger.address,
        chain_id=ledger.chain_id,
        charter=str(ledger.charter),
        round=record.round,
        block=event.block,
        transaction=event.transaction,
        attesters=ledger.addresses(record.attesters),
        contributors=contributors,
        lineage=[Ancestor(round=r.round, model=str(r.cid)) for r in record.lineage()],
        predecessor=_origin(ledger.predecessor) if ledger.predecessor else None,
    )


def _origin(link: Predecessor) -> Origin:
    model = str(Cid(DAG_CBOR, link.model))
    return Origin(chain_id=link.chain_id, federation=link.federation, round=link.round, model=model)
