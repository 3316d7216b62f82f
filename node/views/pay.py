"""From each validator's score to a member's payout, step by step."""

from incentives.scores import Score
from incentives.settlement import settle
from node.chain.ledger import Ledger
from node.views.attempts import UpdateView, updates_of
from node.views.common import Amount, fraction, member_at


class WorkingView(UpdateView):
    round: int
    by_weight: bool
    """Then every valid update is accepted, and its claim is its share."""
    paid: bool
    """False in a round whose trainers were chosen by what they declared."""
    share: float
    """Of the weight of the round's valid updates."""
    reputation_before: float
    reputation: float
    bar: float
    """The reputation to exceed for acceptance."""
    worth: int
    """The shared median, as far as the hold-out median bears it out."""
    points: int
    """The worth that would earn the round's whole reward."""
    claim: Amount
    cap: Amount
    credit: Amount
    """The claim within the cap; at most 0 for a rejected update."""
    debt_before: Amount
    debt: Amount


def workings(ledger: Ledger, address: str) -> list[WorkingView]:
    member = member_at(ledger, address)
    return [working_of(ledger, member.id, number) for number, _ in member.history]


def working_of(ledger: Ledger, member: int, number: int) -> WorkingView:
    round_ = ledger.settled[number - 1]
    medians = {v.member: Score(v.shared, v.holdout) if v.valid else None for v in round_.verdicts}
    terms = (round_.reward, round_.by_weight, ledger.version)
    steps = settle(medians, round_.standings, *terms)[round_.authors.index(member)]
    before, (update,) = round_.standings[member], updates_of(ledger, round_, member)
    return WorkingView(
        **dict(update),
        round=number,
        by_weight=round_.by_weight,
        paid=round_.reward > 0,
        share=before.weight / sum(ledger.weights(round_.valid)) if steps.verdict.valid else 0,
        reputation_before=fraction(before.reputation),
        reputation=fraction(steps.payout.reputation),
        bar=fraction(steps.bar),
        worth=steps.worth,
        points=steps.points,
        claim=steps.claim,
        cap=steps.cap,
        credit=steps.credit,
        debt_before=before.debt,
        debt=steps.payout.debt,
    )
