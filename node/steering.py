"""The next round's trainers, as honest seats name them and the audit names them again."""

from operator import index

from incentives.rotation import goes_by_turns, longest_waiting
from incentives.selectors import Pool
from node.chain.ledger import Ledger
from node.chain.records import Round, Slate
from node.choices import SELECTORS, is_own
from node.errors import TaskError
from node.learning.task import Task
from node.settings import Settings


def slate_after(ledger: Ledger, round_: Round, settings: Settings, task: Task | None) -> Slate:
    """A round that members' own word helped to choose is unpaid, so that lying cannot pay."""
    utilities = [one.utility for one in (*ledger.settled[: round_.number - 1], round_)]
    pool = Pool(round_.number + 1, settings.trainers, round_.successors, utilities, round_.seed)
    if goes_by_turns(pool.round, settings.participation_floor):
        return Slate(frozenset(longest_waiting(pool)), unpaid=False)
    selector = SELECTORS.load(settings.selector, task)
    if task is None or not is_own(settings.selector):
        return Slate(frozenset(selector(pool)), settings.selects_by_declarations)
    with task.running(settings.selector):
        chosen = frozenset(map(index, selector(pool)))
    if not (0 < len(chosen) <= pool.count and chosen <= {one.member for one in pool.candidates}):
        raise TaskError(f"{settings.selector} must return 1 to {pool.count} candidates' numbers")
    return Slate(chosen, settings.selects_by_declarations)
