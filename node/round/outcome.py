"""The model that a round leads to, as honest validators attest it and the audit rebuilds it."""

from collections.abc import Mapping

from node.chain.ledger import Ledger
from node.chain.records import Round
from node.learning.aggregation.aggregate import aggregate
from node.learning.model.codec import State, Update, difference
from node.learning.model.memory import remember
from node.learning.tasks.loader import Task
from node.storage.charter import Charter


def state_after(
    ledger: Ledger,
    round_: Round,
    charter: Charter,
    task: Task | None,
    base: State,
    updates: Mapping[int, Update],
) -> State:
    """`updates` has the round's valid ones. `task` is needed only for an aggregator of its own."""
    schema, settings, accepted = charter.model, charter.settings, round_.accepted
    chosen = [updates[author] for author in accepted]
    losses = [round_.losses.get(author, 0.0) for author in accepted]
    rule = charter.rule(round_.number, task)._replace(losses=losses)
    state = aggregate(schema, base, chosen, ledger.weights(accepted), rule)
    if "stale" not in settings.screens:
        return state
    step = difference(schema, base.model.tensors, state.model.tensors)
    seen = [*(updates[author] for author in round_.valid), step]
    return state._replace(memory=remember(schema, base.memory, seen, settings.memory))
