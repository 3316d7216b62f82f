"""A model card: what a reader of an audit wants to know besides the verdict."""

from collections import Counter

from pydantic import BaseModel

from node.chain.amounts import in_tokens
from node.chain.ledger import Ledger
from node.chain.records import ModelRecord
from node.storage.charter import Charter
from node.views import EvaluationView, evaluations
from node.views.overview import secrecy


class Trainer(BaseModel):
    name: str
    address: str
    rounds: int
    """In which its update entered the model."""
    reward: str
    """For training in those rounds, in words."""


class Card(BaseModel):
    """Of the audited file's model, or else of the federation's last."""

    round: int
    task_files: dict[str, str]
    """Each one's SHA-256."""
    parameters: int
    """That were trained."""
    privacy: list[str]
    contributors: list[Trainer]
    """Over the model's whole lineage."""
    evaluation: EvaluationView | None
    """The latest of a model in that lineage."""


def card_of(
    ledger: Ledger, charter: Charter, record: ModelRecord, decimals: int, key: bytes | None
) -> Card:
    numbers, rounds, rewards = (
        [one.round for one in record.lineage()],
        Counter[int](),
        Counter[int](),
    )
    for round_ in (ledger.settled[number - 1] for number in numbers if number):
        rounds.update(round_.accepted)
        rewards.update({payout.member: payout.reward for payout in round_.payouts})
    settings, measured = charter.settings, evaluations(ledger, key, numbers) if key else []
    noise = f"Differential privacy with ε = {settings.epsilon:g} and δ = {settings.delta:g}."
    return Card(
        round=record.round,
        task_files=charter.files,
        parameters=sum(spec.size for spec in charter.model.parameters),
        privacy=[secrecy(ledger), noise if settings.epsilon else "No differential privacy."],
        contributors=[
            Trainer(
                name=ledger.members[member].name,
                address=ledger.members[member].address,
                rounds=count,
                reward=in_tokens(rewards[member], decimals),
            )
            for member, count in rounds.most_common()
        ],
        evaluation=measured[-1] if measured else None,
    )
