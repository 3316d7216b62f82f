"""What a round's sheets and updates lead to, as honest validators attest it."""

from collections.abc import Callable, Mapping

from incentives.appeal import has_private_grounds, same_validity, scores_differ
from incentives.scores import Mark, encode_findings
from node.chain.messages import Outcome, to_words
from node.chain.records import ModelRecord, Round, Selection
from node.learning.aggregation.aggregate import aggregate
from node.learning.model.codec import State, Update, difference
from node.learning.model.memory import remember
from node.learning.tasks.loader import Task
from node.storage.charter import Charter


def state_after(
    round_: Round, charter: Charter, task: Task | None, base: State, updates: Mapping[int, Update]
) -> State:
    """`updates` has the round's valid ones. `task` is needed only for an aggregator of its own."""
    schema, settings, accepted = charter.model, charter.settings, round_.accepted
    chosen = [updates[author] for author in accepted]
    earlier = round_.all_settled[: round_.number - 1] if settings.declares else ()
    *past, losses = (
        [one.updates.losses.get(a, 0.0) for a in accepted] for one in (*earlier, round_)
    )
    rule = charter.rule(round_.number, task, round_.amendable.rounds)
    rule = rule._replace(losses=losses, past=past)
    state = aggregate(schema, base, chosen, list(round_.weights.values()), rule)
    if "stale" not in settings.screens:
        return state
    step = difference(schema, base.model.tensors, state.model.tensors)
    seen = [*(updates[author] for author in round_.valid), step]
    return state._replace(memory=remember(schema, base.memory, seen, settings.memory))


def outcome_of(
    round_: Round, model: ModelRecord, select: Callable[[Round], Selection], has_shared: bool
) -> Outcome:
    """Besides the model and the medians, it says which validators have not earned their fee."""
    marks, selection = round_.marks, select(round_)
    unpaid = {one for one in round_.committee if not _did_score(marks.get(one), round_, has_shared)}
    groundless = False
    first, findings = round_.appeal_of, list(round_.findings.values())
    if round_.is_secure:
        unpaid |= round_.barred.keys()  # A fee would take the lapse away at once.
        if (
            first and first.valid
        ):  # Each attempt has its own model, so only the appellant is judged.
            unpaid |= {one for one in first.committee if one == first.appellant}
    elif first and same_validity(before := list(first.findings.values()), findings):
        right = outcome_of(first, model, select, has_shared).hash
        wrong = {member for member, attested in first.outcome_hashes.items() if attested != right}
        if wrong <= {first.appellant} and not (has_shared and scores_differ(before, findings)):
            wrong = {one for one in first.committee if one == first.appellant}
            groundless = not any(
                has_private_grounds(first.marks[v], before, has_shared) for v in wrong
            )
        unpaid |= wrong
    return Outcome(
        model.cid.digest,
        model.digest,
        encode_findings(findings),
        sum(1 << place for place, member in enumerate(round_.committee) if member in unpaid),
        groundless,
        to_words(selection.trainers),
        selection.unpaid,
    )


def _did_score(marks: list[Mark] | None, round_: Round, has_shared: bool) -> bool:
    if marks is None:
        return False
    findings = list(round_.findings.values())
    got = [mark is not None for mark, found in zip(marks, findings, strict=True) if found]
    return 2 * sum(got) >= len(got) and not (has_shared and scores_differ(marks, findings))
