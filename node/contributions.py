"""What each member's updates were worth on the shared set, by any measure, after the fact."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from node.chain.ledger import Ledger
from node.choices import MEASURES
from node.errors import ConfigError
from node.learning.data import load_shared
from node.learning.network import seed_everything
from node.learning.objective import Objective
from node.learning.scoring import Game
from node.vault import Vault


class Contribution(BaseModel):
    address: str
    name: str
    worth: dict[str, float]
    """By measure, summed over the member's valid updates."""


async def contributions(
    ledger: Ledger, vault: Vault, folder: Path, data: Path | None, names: Sequence[str]
) -> list[Contribution]:
    try:
        chosen = {name: MEASURES.check(name) for name in names}
    except ValueError as error:
        raise ConfigError(f"--measure: {error}") from None
    network, size = vault.charter.rebuild(folder), vault.charter.settings.eval_batch_size
    if (shared := load_shared(network.task, data)) is None:
        raise ConfigError("the task has no load_shared(), and the seats' hold-outs are private")
    measures = {name: MEASURES.load(own, network.task) for name, own in chosen.items()}
    found = [
        Contribution(address=member.address, name=member.name, worth=dict.fromkeys(names, 0.0))
        for member in ledger.members
    ]
    for round_ in (one for one in ledger.settled if one.valid):
        base, authors = await vault.read_model(vault.stored, round_.base), round_.valid
        updates = [await vault.read_update(vault.stored, ledger, round_, a, base) for a in authors]
        game = Game(network, base, updates, ledger.weights(authors), round_.reputations_of(authors))
        for name, measure in measures.items():
            seed_everything(0)
            with network.task.running("scoring"):
                values, _ = game.values(Objective(network), shared, size, measure)
            for author, value in zip(authors, values.tolist(), strict=True):
                found[author].worth[name] += value
    return found
