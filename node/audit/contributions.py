"""What each member's updates were worth on the shared set, by any measure, after the fact."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from node.chain.ledger import Ledger
from node.config.choices import CONTRIBUTION_METRICS
from node.errors import ConfigError
from node.learning.data.samples import load_shared
from node.learning.model.network import seed_everything
from node.learning.training.objective import plain_objective
from node.learning.valuation.game import UpdatePath
from node.storage.blob_store import BlobStore


class Contribution(BaseModel):
    address: str
    name: str
    worth: dict[str, float]
    """By measure, summed over the member's valid updates."""


async def contributions(
    ledger: Ledger, blobs: BlobStore, folder: Path, data: Path | None, names: Sequence[str]
) -> list[Contribution]:
    if ledger.is_secure:
        raise ConfigError("other measures need each update, which secure aggregation keeps secret")
    try:
        chosen = {name: CONTRIBUTION_METRICS.check(name) for name in names}
    except ValueError as error:
        raise ConfigError(f"--measure: {error}") from None
    network, size = blobs.charter.rebuild(folder), blobs.charter.settings.eval_batch_size
    if (shared := load_shared(network.task, data)) is None:
        raise ConfigError(
            "the task has no load_shared(), and the validators' hold-outs are private"
        )
    measures = {name: CONTRIBUTION_METRICS.load(own, network.task) for name, own in chosen.items()}
    found = [
        Contribution(address=member.address, name=member.name, worth=dict.fromkeys(names, 0.0))
        for member in ledger.members
    ]
    for round_ in (one for one in ledger.settled if one.valid):
        base, authors = await blobs.read_model(round_.base), round_.valid
        updates = [await blobs.read_update(ledger, round_, a, base) for a in authors]
        update_path = UpdatePath(
            network,
            base,
            updates,
            ledger.game_weights(round_, authors),
            round_.reputations_of(authors),
        )
        objective = plain_objective(network, blobs.charter.settings, shared, round_.number)
        for name, measure in measures.items():
            seed_everything(0)
            with network.task.running("scoring"):
                values, _ = update_path.values(objective, shared, size, measure)
            for author, value in zip(authors, values.tolist(), strict=True):
                found[author].worth[name] += value
    return found
