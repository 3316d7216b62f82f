"""For each member and round, one sentence on why it was paid what it was, and what it can do."""

from bisect import bisect_right
from operator import itemgetter

from pydantic import BaseModel

from node.chain.ledger import Ledger
from node.chain.records import Member, Round, Status
from node.views.attempts import updates_of
from node.views.common import Amount, member_at
from node.views.pay import WorkingView, working_of

SENTENCES = {
    "not admitted": "It had not been admitted yet, so it was not asked to train.",
    "not joined": "It had not joined when the round began; starting its node stakes and joins.",
    "left": "It had left the federation; `fedledger node --rejoin` stakes anew and rejoins.",
    "removed": "The members had voted to remove it, so it was not asked to train.",
    "dormant": "It was dormant after missing two deadlines in a row; starting its node, or mending "
    "that node's connection, brings it back.",
    "out of stake": "Penalties had left it too little stake to take part; `fedledger leave` and "
    "then `fedledger node --rejoin` stake anew.",
    "suspended": "It was suspended because three of its updates in a row were missing or refused; "
    "its node reports back when the wait is over, but check its data and its connection first.",
    "not selected": "It was not among the members selected to train in this round, and there is "
    "nothing that it needs to do.",
    "straggler": "The round closed on its quorum without it; its update enters a later round and "
    "is paid there, at no cost to its reputation.",
    "late": "It was due to train, but had no update on the chain by the deadline; check that its "
    "node runs, reaches the chain and trains within `submit_seconds`.",
    "missing": "Most validators did not get a well-formed update from it in time; check that its "
    "node stays up and reachable until the round settles.",
    "stale": "Its update was refused because it held nothing beyond earlier updates, earlier steps "
    "and noise; only training on data of its own earns pay.",
    "twin": "Its update was refused because it differed from another member's only by noise; two "
    "members must not train on the same data.",
    "memorised": "Its update was refused because it had been trained on the shared validation "
    "set; take those samples out of its data.",
    "foreign": "Its update was refused because it answers strongly to inputs unlike any in the "
    "shared set, as a backdoor does; check its data for marks and for wrong preprocessing.",
    "too long": "Its update was refused because it was longer than the round's radius, which an "
    "unchanged node never sends; run a released version.",
    "unconfirmed": "Its update is in the sum but unpaid, because it did not confirm its score in "
    "time; keep its node up until the round settles.",
    "false dispute": "Its update is in the sum but unpaid, because it disputed a score that was "
    "right, which an unchanged node never does; run a released version.",
    "unusable": "Its update was refused because no validator could use its shares, which an "
    "unchanged node never deals; run a released version.",
    "reputation": "Its update was scored but not used, because {}; updates with positive scores "
    "bring it back.",
    "unpaid round": "Its update was used, but nobody is paid for a round whose trainers were "
    "chosen by what they declared; the rounds that go by turns are paid.",
    "forfeited": "Its update was used, but it lost the pay by an appeal for which the larger "
    "committee found no grounds; check that it has the federation's shared set.",
    "by weight": "Its update was used, and it was paid by its weight, since scores did not count "
    "in this round.",
    "harmful": "Its update was used but earned nothing, because its updates have raised the "
    "validators' loss; check its labels and its preprocessing.",
    "debt": "Its update was used, but some of the pay went to the debt from earlier updates that "
    "raised the loss; more useful updates clear it.",
    "capped": "Its update was used, and it got the most that a member can: twice its share of the "
    "weight.",
    "slight": "Its update was used, but earned less because it changed the validators' losses far "
    "less than the others did; check that it trains on all of its data.",
    "paid": "Its update was used, and it was paid by its weight, its reputation and what it has "
    "contributed so far.",
}
_ABSENCES = {Status.ADMITTED: "not joined", Status.LEFT: "left", Status.REMOVED: "removed"}


class ExplanationView(BaseModel):
    round: int
    cause: str
    """In a word or two; docs/api.md lists them."""
    explanation: str
    reward: Amount
    """For training."""
    fee: Amount
    """For validating, or its part of another member's penalty."""
    update: WorkingView | None


def explanations(ledger: Ledger, address: str) -> list[ExplanationView]:
    member = member_at(ledger, address)
    return [explanation_of(ledger, member, round_.number) for round_ in ledger.settled]


def explanation_of(ledger: Ledger, member: Member, number: int) -> ExplanationView:
    round_ = ledger.settled[number - 1]
    update = working_of(ledger, member.id, number) if member.id in round_.manifests else None
    cause = _cause_of_pay(update) if update else _cause_of_absence(member, round_)
    sentence = SENTENCES[cause]
    if update and cause == "reputation":
        sentence = sentence.format(_lost_reputation(ledger, member, update))
    return ExplanationView(
        round=number,
        cause=cause,
        explanation=sentence,
        reward=(update and update.reward) or 0,
        fee=sum(amount for when, amount in member.fees if when == number),
        update=update,
    )


def _cause_of_absence(member: Member, round_: Round) -> str:
    if member.id in round_.updates.stragglers:
        return "straggler"
    if member.id in round_.updates.trainers:
        return "late"
    asked_at = round_.updates.asked_at
    if not (count := bisect_right(member.statuses, asked_at, key=itemgetter(0))):
        return "not admitted"
    if (status := member.statuses[count - 1][1]) is Status.DORMANT:
        kinds = [one.kind for one in member.penalties if one.event <= asked_at]
        return next(kind for kind in reversed(kinds) if kind not in ("slashed", "barred"))
    return _ABSENCES.get(status, "not selected")


def _cause_of_pay(update: WorkingView) -> str:
    causes = {
        update.rejection or "": update.rejection,
        "unpaid round": not update.paid,
        "forfeited": update.forfeited,
        "by weight": update.by_weight,
        "harmful": update.claim <= 0 and update.effort != 0,
        "debt": update.debt_before > 0,
        "capped": update.claim > update.cap,
        "slight": update.effort is not None and update.effort < 1,
    }
    return next((cause for cause, applies in causes.items() if applies), "paid")


def _lost_reputation(ledger: Ledger, member: Member, update: WorkingView) -> str:
    if update.contribution is None:
        return "its recent scores had left its reputation below the bar"
    kept = [n for n, payout in member.history if n < update.round and payout.reputation]
    number = next(n for n, _ in member.history if n > max(kept, default=0))
    (last,) = updates_of(ledger, ledger.settled[number - 1], member.id)
    deed = "raised the loss" if last.median else f"was refused as {last.rejection}"
    return f"it had had no reputation since round {number}, when its update {deed}"
