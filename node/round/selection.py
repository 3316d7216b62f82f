"""The next round's trainers, as honest validators name them and the audit names them again."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from operator import index, itemgetter, mul

from incentives.rotation import goes_by_turns, longest_waiting
from incentives.selectors import Candidate, Pool
from incentives.settlement import NEUTRAL
from node.chain.declaration import Declaration
from node.chain.ledger import Ledger
from node.chain.records import Member, Moment, Round, Selection
from node.config.choices import SELECTORS, is_own
from node.config.settings import Settings
from node.errors import TaskError
from node.learning.tasks.loader import Task


def selection_after(
    ledger: Ledger, round_: Round, settings: Settings, task: Task | None
) -> Selection:
    """A round that members' own word helped to choose is unpaid, so that lying cannot pay."""
    pool = pool_after(ledger, round_)
    if goes_by_turns(pool.round, settings.participation_floor):
        return Selection(frozenset(longest_waiting(pool)), unpaid=False)
    selector = SELECTORS.load(settings.selector, task)
    if task is None or not is_own(settings.selector):
        return Selection(frozenset(selector(pool)), settings.selects_by_declarations)
    with task.running(settings.selector):
        chosen = frozenset(map(index, selector(pool)))
    if not (0 < len(chosen) <= pool.count and chosen <= {one.member for one in pool.candidates}):
        raise TaskError(f"{settings.selector} must return 1 to {pool.count} candidates' numbers")
    return Selection(chosen, settings.selects_by_declarations)


def pool_after(ledger: Ledger, round_: Round) -> Pool:
    """What a selector goes by: the ledger as it stood when the round's updates were scored."""
    events, eligible, entropy = round_.moment or Moment(0, (), 0)
    candidates = [_candidate(ledger, ledger.members[one], round_, events) for one in eligible]
    utilities = [
        math.fsum(
            map(
                mul,
                ledger.weights(one.updates.losses, one),
                one.updates.losses.values(),
                strict=True,
            )
        )
        for one in (*ledger.settled[: round_.number - 1], round_)
    ]
    return Pool(
        round_.number + 1, ledger.rules["trainers"], candidates, utilities, entropy.to_bytes(32)
    )


def _candidate(ledger: Ledger, member: Member, round_: Round, events: int) -> Candidate:
    _, payout = _last(member.history, round_.number - 1)
    declared_at, declaration = _last(member.declarations, events)
    called_at, turn = _last(member.turns, events)
    loss, seconds = declaration or Declaration(0.0, math.inf)
    if called_at > declared_at:  # As slow as the deadline, until it declares otherwise.
        seconds = ledger.rules["submitSeconds"]
    paid_turn = turn
    while paid_turn and not paid_turn.reward:
        called_at, paid_turn = _last(member.turns, called_at - 1)
    turns = (one.number if one else 0 for one in (turn, paid_turn))
    reputation = payout.reputation if payout else NEUTRAL
    (weight,) = ledger.weights([member.id], round_)
    return Candidate(member.id, weight, reputation, loss, seconds, *turns)


def _last[T](records: Sequence[tuple[int, T]], until: int) -> tuple[int, T | None]:
    count = bisect_right(records, until, key=itemgetter(0))
    return records[count - 1] if count else (0, None)
